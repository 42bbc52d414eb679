// Package sink follows a feed into a Target. It builds the target with COPY,
// keeps it up to date in SYNC, and when it finds a gap says OUT_OF_SYNC and
// copies again.
//
// A program implements Target, and calls New and Run.
package sink

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// Target is where a sink puts a feed. Calls of Checkpoint and Apply never overlap.
type Target interface {
	// Checkpoint returns the checkpoint of the last batch that is stored, or the
	// zero Checkpoint. The sink calls it at the start and after a failed Apply.
	Checkpoint(context.Context) (binlog.Checkpoint, error)
	// Apply stores a batch. If it stores the batch's checkpoint atomically with
	// the data it gets every change exactly once; if afterwards, at least once.
	//
	// On Reset it must forget all rows, unless it is a Scanner. It may keep
	// parts of the batch, but not change them. After an error the sink shows
	// OUT_OF_SYNC, waits, and goes on from Checkpoint; to give up, end the
	// context that Run has.
	Apply(context.Context, binlog.Batch) error
}

// Scanner is a Target that can read its rows back whole, stamps included. It
// keeps them on Reset, and then gets only the spans in which they differ from
// the source's.
type Scanner interface {
	Target
	// Scan visits the rows and tombstones above after in key order, until visit
	// returns false. It may be called while Apply or another Scan runs.
	Scan(ctx context.Context, after binlog.Key, visit func(binlog.Row) bool) error
}

// Prober is a Target on another server, which may go away or lose its data while
// the feed is idle.
type Prober interface {
	Target
	// Probe fails unless the last batch is still stored. The sink calls it about
	// once a second between batches, and takes an error as it does one of Apply.
	Probe(context.Context) error
}

// Config configures a Sink.
type Config struct {
	// Feed is nats://[credentials@]HOST:PORT[,HOST:PORT]/NAME[?domain=D].
	Feed string
	// NATS adds options to the connection.
	NATS   []nats.Option
	Target Target

	// Name and Kind describe the sink in its source's status. The defaults are
	// the host's name and "consumer". WAIT counts sinks of the kind "replica".
	Name, Kind string
	// ID tells the sink from all others; the default is random.
	ID string

	// FromNow makes a target without a checkpoint skip COPY, and begin at the
	// feed's tail, with a batch that holds only a checkpoint. The target then lacks
	// the older rows, also in SYNC. A gap is still healed by COPY.
	FromNow bool
	// AnyDataset lets the sink copy from whichever dataset the feed holds.
	// Without it, a target that holds another one waits for Resync.
	AnyDataset bool
	// Level is the highest level of dataset that Target was written for. The default,
	// binlog.Level1, is plain keys, hashes, sorted sets and queues. While the sink
	// runs, its source refuses the writes that need a higher level. If the dataset
	// has a higher one all the same, the sink stops in OUT_OF_SYNC.
	Level binlog.Level
	// CheckLevel is for a target that passes the feed on. If not nil, it says why
	// those who follow the target cannot read a level. It is called concurrently.
	CheckLevel func(binlog.Level) error
	// Flaw, if not nil, says why the target is known to hold wrong data. While it
	// does, the source lists the sink as OUT_OF_SYNC. It is called concurrently.
	Flaw   func() error
	Logger *slog.Logger
}

// Sink follows one feed. Its methods may be called concurrently.
type Sink struct {
	config Config
	conn   *transport.Conn
	log    *slog.Logger
	// wake makes the follower look at the latest beat and at orders.
	wake chan struct{}

	// closed ends when Close is called. Run holds running, so that Close can wait for it.
	closed    context.Context
	setClosed context.CancelFunc
	running   sync.Mutex

	mu       sync.Mutex
	tracker  statusTracker
	changed  chan struct{}
	subjects transport.Subjects
	order    *order
}

// order is a Resync that the follower has yet to take up.
type order struct{ replace bool }

// New connects to the feed's broker; one that is away is no error. The Sink
// does nothing until Run. Call Run or Close, since either closes the connection.
func New(c Config) (*Sink, error) {
	address, err := transport.ParseAddress(c.Feed)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // a sink can do without a name
	c.Name, c.Kind, c.ID = cmp.Or(c.Name, host), cmp.Or(c.Kind, "consumer"), cmp.Or(c.ID, rand.Text())
	s := &Sink{
		config: c, wake: make(chan struct{}, 1), changed: make(chan struct{}), tracker: statusTracker{state: Init},
		log: cmp.Or(c.Logger, slog.New(slog.DiscardHandler)).With("feed", address.String()),
	}
	s.closed, s.setClosed = context.WithCancel(context.Background())
	s.conn, err = transport.Dial(address, c.Kind, c.NATS)
	return s, err
}

// Run follows the feed until ctx ends or Close is called, and then returns nil. It
// rides out every failure, of which Status tells, but that of the first Target.Checkpoint.
func (s *Sink) Run(ctx context.Context) error {
	s.running.Lock()
	defer s.running.Unlock()
	if s.closed.Err() != nil {
		return nil
	}
	defer s.conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(s.closed, cancel)
	defer stopWatching()

	f := &follower{Sink: s}
	if err := f.load(ctx); err != nil {
		return err
	}
	var reports sync.WaitGroup
	reports.Go(func() {
		for transport.Sleep(ctx, reportInterval) {
			s.report(false)
		}
	})
	f.run(ctx)
	reports.Wait()
	s.report(true)
	return nil
}

// Close closes the connection to the broker. If Run is under way, Close ends it and
// waits for it to return, so do not call Close from the Target or a function in the
// Config. Close may be called any number of times, before or after Run. It always
// returns nil, and does not close the Target.
func (s *Sink) Close() error {
	s.setClosed()
	s.running.Lock()
	defer s.running.Unlock()
	s.conn.Close()
	return nil
}

// ResyncOptions say what a Resync may do.
type ResyncOptions struct {
	// Replace gives up the target's dataset for the feed's, if that is another.
	Replace bool
}

// Resync makes the sink copy again, in place.
func (s *Sink) Resync(o ResyncOptions) {
	s.update(func(g *statusTracker) {
		s.order = &order{o.Replace || s.order != nil && s.order.replace}
		g.state = Copy
		g.reason = "a resync was asked for"
	})
	s.nudge()
}

func (s *Sink) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
