// Package sink follows a feed into a Target. It fills the target with a COPY of the
// source's rows, and then keeps it up to date in the state SYNC. When it finds a gap in
// the feed, it shows OUT_OF_SYNC and copies again.
//
// A program implements Target, and calls New and Run. docs/reference/library.md has more.
//
// To read the code, start with machine.go, which decides what the target is given, and
// status_tracker.go, which decides when the sink may say SYNC. Neither does any I/O.
// follower.go and session.go drive the first, and monitor.go feeds the second.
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
	"github.com/ssdbjet/ssdbjet/internal/base/notify"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// Config configures a Sink. Feed and Target are required.
type Config struct {
	// Feed is nats://[credentials@]HOST:PORT[,HOST:PORT]/NAME[?domain=D].
	Feed string
	// NATS adds options to the connection.
	NATS []nats.Option
	// Target receives the feed.
	Target Target

	// Name and Kind describe the sink in its source's status. The defaults are
	// the host's name and "consumer". The command WAIT counts sinks of the kind "replica".
	Name, Kind string
	// ID tells the sink from all others. The default is random.
	ID string

	// FromNow makes a target without a checkpoint skip COPY, and begin at the
	// feed's tail, with a batch that holds only a checkpoint. The target then lacks
	// the older rows, even in SYNC. A gap is still repaired by COPY.
	FromNow bool
	// AnyDataset lets the sink copy from whichever dataset the feed holds. Without it,
	// a target that holds another dataset waits for a Resync with Replace.
	AnyDataset bool
	// Level is the highest format level that Target was written for. The default,
	// binlog.Level1, is plain keys, hashes, sorted sets and queues. While the sink
	// runs, its source refuses the writes that need a higher level. If the dataset
	// has a higher one all the same, the sink stops in OUT_OF_SYNC.
	Level binlog.Level
	// CheckLevel is for a target that passes the feed on. If not nil, it returns an error
	// for a level that a follower of the target cannot read. It is called concurrently.
	CheckLevel func(binlog.Level) error
	// Flaw, if not nil, returns an error while the target is known to hold wrong data.
	// Meanwhile the source lists the sink as OUT_OF_SYNC. It is called concurrently.
	Flaw func() error
	// Logger receives the sink's log. With nil, nothing is logged.
	Logger *slog.Logger
}

// Sink follows one feed. Its methods may be called concurrently.
type Sink struct {
	config Config
	conn   *transport.Conn
	log    *slog.Logger
	// wakeup makes the follower look at pendingResync.
	wakeup notify.Wakeup

	// closed ends when Close is called. Run holds running, so that Close can wait for it.
	closed    context.Context
	setClosed context.CancelFunc
	running   sync.Mutex

	mu            sync.Mutex // It guards the fields below.
	tracker       statusTracker
	changed       notify.Broadcast   // It is notified by update.
	subjects      transport.Subjects // It is empty until the stream has been opened.
	pendingResync *ResyncOptions     // A Resync that the follower has yet to begin.
}

// New connects to the feed's broker. A broker that cannot be reached yet is not an
// error. The Sink does nothing until Run. Call Run or Close, since either one closes
// the connection.
func New(c Config) (*Sink, error) {
	address, err := transport.ParseAddress(c.Feed)
	if err != nil {
		return nil, err
	}

	host, _ := os.Hostname() // A sink can do without a name.
	c.Name = cmp.Or(c.Name, host)
	c.Kind = cmp.Or(c.Kind, "consumer")
	c.ID = cmp.Or(c.ID, rand.Text())

	s := &Sink{
		config:  c,
		log:     cmp.Or(c.Logger, slog.New(slog.DiscardHandler)).With("feed", address.String()),
		wakeup:  notify.NewWakeup(),
		tracker: statusTracker{state: Init},
	}
	s.closed, s.setClosed = context.WithCancel(context.Background())
	s.conn, err = transport.Dial(address, c.Kind, c.NATS)
	return s, err
}

// Run follows the feed until ctx ends or Close is called, and then returns nil. It
// returns an error only if the first call of Target.Checkpoint fails. It retries after
// any other failure, which Status reports.
//
// Run may be called only once. After Close it returns nil at once.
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
	if err := f.loadCheckpoint(ctx); err != nil {
		return err
	}

	var reports sync.WaitGroup
	reports.Go(func() { s.sendReports(ctx) })
	f.run(ctx)
	reports.Wait()
	s.sendFinalReport()
	return nil
}

// Close closes the connection to the broker, and makes every Catchup return an error.
// If Run is under way, Close ends it and waits for it to return, so do not call Close
// from the Target or a function in the Config. Close may be called any number of times,
// before or after Run. It always returns nil, and does not close the Target.
func (s *Sink) Close() error {
	s.setClosed()
	s.running.Lock()
	defer s.running.Unlock()

	s.conn.Close()
	return nil
}

// ResyncOptions say what a Resync may do.
type ResyncOptions struct {
	// Replace lets the COPY overwrite the target even if the feed holds another dataset.
	// The rows of the target's own dataset are then lost.
	Replace bool
}

// Resync makes the sink copy again, into the same target. It returns at once, and the
// state is COPY from then on.
func (s *Sink) Resync(o ResyncOptions) {
	s.update(func(t *statusTracker) {
		if s.pendingResync != nil && s.pendingResync.Replace {
			o.Replace = true
		}
		s.pendingResync = &o
		t.state = Copy
		t.reason = "a resync was asked for"
	})
	s.wakeup.Notify()
}

func (s *Sink) resyncIsPending() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pendingResync != nil
}

// knownSubjects returns the feed's subjects, or "" if the stream has yet to be opened.
func (s *Sink) knownSubjects() transport.Subjects {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.subjects
}
