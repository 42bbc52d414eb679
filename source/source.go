// Package source publishes a log to a feed, and answers the feed's COPY
// requests. A feed is a JetStream stream with one writer at a time.
//
// Most programs run a source through package daemon. Use this package to put a
// store of your own behind a feed.
package source

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// State is what a source needs to know of its store at one moment.
type State struct {
	// Checkpoint says which data the store holds. While it is not complete,
	// nothing is published or copied. A store that changes rows outside its log
	// takes a new Edition, and every sink copies again.
	binlog.Checkpoint
	History binlog.History
	Node    binlog.NodeID
	// Oldest is where the log begins. It runs unbroken from there to Position.
	Oldest binlog.Position
	// CommitTime is the Time of the latest commit.
	CommitTime int64
}

func (s State) contains(p binlog.Position) bool { return s.History.Contains(p, s.Position) }

// ErrTrimmed is for Log.Read to return when the log lacks the position.
var ErrTrimmed = errors.New("the log does not reach back to that position")

// Log is a store and its log. Its methods are called concurrently.
type Log interface {
	// Watch returns the state, and a channel that is closed once it is outdated.
	Watch() (State, <-chan struct{})
	// Read returns the commits that follow after, as binlog.Commit.Append gives
	// them: at least one if there is any, and up to about limit bytes.
	Read(after binlog.Position, limit int) ([][]byte, error)
	// Scan visits the rows and tombstones above after in key order, until visit
	// returns false. They come from one snapshot, whose state it returns.
	Scan(after binlog.Key, visit func(binlog.Row) bool) (State, error)
	// Progress estimates how much of the store lies up to cursor, from 0 to 1.
	Progress(cursor binlog.Key) float64
}

// Term is a store's next time as the writer of its dataset.
type Term struct {
	// Dataset is the store's own, or a new one if it has none.
	Dataset binlog.DatasetID
	Epoch   binlog.Epoch
	// Rewound says that the feed has commits of this store that the store has
	// lost for good.
	Rewound bool
}

// Leader is a store that takes writes when its source lets it.
type Leader interface {
	// Replay stores and logs commits that continue the store.
	Replay([]binlog.Commit) error
	// Lead opens the term's epoch with an empty commit, and begins to take writes.
	// A source that is Strict and Prompt also calls it on a store that leads, to
	// move it on from a commit that the stream lacks.
	Lead(Term) error
	// StepDown stops taking writes.
	StepDown()
}

// Predecessor says what was known of a feed's writer when a store was told to take
// its place.
type Predecessor struct {
	// Seen says that the feed could be read. Epoch is then that of its tail, or 0 if
	// it had none, and a tail in any other epoch is a later writer's.
	Seen  bool
	Epoch binlog.Epoch
	// Decided is for a feed that could not be read. A tail is then a later writer's
	// if it was stored after this time, in an epoch that the store does not know.
	Decided time.Time
	// Writer is the master that the store last followed, or 0 if that is not known.
	// It is never taken for a later writer.
	Writer binlog.NodeID
}

// Config configures a Source.
type Config struct {
	// Feed is nats://[credentials@]HOST:PORT[,HOST:PORT]/NAME[?domain=D].
	Feed string
	// NATS adds options to the connection.
	NATS []nats.Option
	// Log is the store to publish.
	Log Log
	// Leader is nil for a relay, whose store follows another feed.
	Leader Leader

	// Retention bounds the stream in bytes. The default is 1 GiB, or less if the
	// broker has no room for that.
	Retention int64
	// Replicas is the stream's number of copies in a NATS cluster. With 0, a new
	// stream gets one.
	Replicas int
	// CopySpeed limits COPY to so many bytes a second, over all sinks; 0 is no limit.
	CopySpeed int64

	// Strict makes the feed the truth: the store leads only once the feed has
	// its new epoch, and is fenced if the two have parted. Otherwise it leads
	// also while NATS is away.
	Strict bool
	// Takeover lets the store succeed another writer: it first replays what that
	// one published beyond it. Without a Lease, Run returns a *FencedError if that
	// keeps failing for ten seconds.
	Takeover bool
	// Predecessor, if not nil, limits Takeover and Override: Run returns a
	// *FencedError if a later writer has taken the feed first.
	Predecessor *Predecessor
	// Flaw, if not nil, says why the store is known to hold wrong data. While it
	// does, no sink can verify itself against the store. It is called concurrently.
	Flaw func() error
	// Lease, if not nil, returns an error while the node's lease is not surely its
	// own. The source then opens no term. It never yields to a promote.
	Lease func() error
	// Mirrored says that Lead marks the dataset as mirrored.
	Mirrored bool
	// Prompt publishes each commit at once. Otherwise a busy source gathers
	// commits for up to 4 ms, which takes less CPU.
	Prompt bool

	// Address tells sinks where this node's clients connect.
	Address string
	// Master, if not nil, says where writes go instead, or "" if that is unknown.
	Master func() string
	// Trouble, if not nil, says why a store that follows no Upstream lacks data at
	// present. While it does, no sink of the feed is in SYNC.
	Trouble func() error
	// Peers, if not nil, lists the feeds that the master of a mirrored dataset
	// merges. It returns nil if they are not known.
	Peers func() []Peer
	// Upstream is for a store that follows something else.
	Upstream Upstream
	Logger   *slog.Logger
}

// Upstream is what a relay or sidecar follows.
type Upstream interface {
	// Trouble says why the store may be out of date, or returns "".
	Trouble() string
	// Catchup returns once the store has all that was committed before the call.
	Catchup(context.Context) error
}

// Source writes one feed. Its methods may be called concurrently.
type Source struct {
	config  Config
	conn    *transport.Conn
	log     *slog.Logger
	limiter *rate.Limiter

	takeoverTimeout time.Duration

	// closed ends when Close is called. Run holds running, so that Close can wait for it.
	closed    context.Context
	setClosed context.CancelFunc
	running   sync.Mutex

	ready     chan struct{}
	readyOnce sync.Once
	ended     chan struct{}
	endedOnce sync.Once
	wake      chan struct{} // makes the publisher look at the requests below
	acks      ackTracker
	sinks     sinkRegistry

	mu         sync.Mutex
	status     Status
	phaseSince time.Time // when status.State last changed
	subjects   transport.Subjects
	override   bool
	yielding   bool
	// promotedAt is when the source took the feed from another writer.
	promotedAt time.Time
}

// New connects to the feed's broker; one that is away is no error. The Source
// does nothing until Run. Call Run or Close, since either closes the connection.
func New(c Config) (*Source, error) {
	address, err := transport.ParseAddress(c.Feed)
	if err != nil {
		return nil, err
	}
	s := &Source{
		config: c, ready: make(chan struct{}), ended: make(chan struct{}), wake: make(chan struct{}, 1),
		log:    cmp.Or(c.Logger, slog.New(slog.DiscardHandler)).With("feed", address.String()),
		status: Status{Feed: address.String(), State: Connecting}, takeoverTimeout: takeoverTimeout,
	}
	s.closed, s.setClosed = context.WithCancel(context.Background())
	if c.CopySpeed > 0 {
		s.limiter = rate.NewLimiter(rate.Limit(c.CopySpeed), int(c.CopySpeed/10+1))
	}
	s.conn, err = transport.Dial(address, "source", c.NATS)
	return s, err
}

// Run publishes until ctx ends or Close is called, and then returns nil; call Flush
// first to leave nothing behind. It returns a *FencedError once the feed is another writer's,
// or the error of Leader.Lead.
func (s *Source) Run(ctx context.Context) error {
	s.running.Lock()
	defer s.running.Unlock()
	if s.closed.Err() != nil {
		return nil
	}
	defer s.conn.Close()
	defer s.setReady()
	ctx, cancel := context.WithCancel(ctx)
	stopWatching := context.AfterFunc(s.closed, cancel)
	defer stopWatching()
	p := &publisher{Source: s, desk: newRequestServer(ctx, s)}
	var beats sync.WaitGroup
	beats.Go(func() { s.sendHeartbeats(ctx) })
	err := p.run(ctx)
	cancel()
	s.setEnded()
	beats.Wait()
	p.desk.close()
	s.sendFinalHeartbeat()
	return err
}

// Close closes the connection to the broker, and releases all calls that wait for
// the source. If Run is under way, Close ends it and waits for it to return, so do
// not call Close from the Log, the Leader or a function in the Config. Close may be
// called any number of times, before or after Run. It always returns nil.
func (s *Source) Close() error {
	s.setClosed()
	s.running.Lock()
	defer s.running.Unlock()
	s.conn.Close()
	s.setEnded()
	s.setReady()
	return nil
}

func (s *Source) setEnded() { s.endedOnce.Do(func() { close(s.ended) }) }

// Ready is closed after the source's first look at the feed, whether that made
// the store lead or not.
func (s *Source) Ready() <-chan struct{} { return s.ready }

func (s *Source) setReady() { s.readyOnce.Do(func() { close(s.ready) }) }

// Override lets the source publish its store whatever the feed holds now,
// another dataset included. It holds for one look at the feed.
func (s *Source) Override() {
	s.mu.Lock()
	s.override = true
	s.mu.Unlock()
	s.nudge()
}

func (s *Source) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// FencedError says that the feed has another writer, and that the store has
// stopped taking writes.
type FencedError struct {
	Reason string
}

func (e *FencedError) Error() string { return "fenced: " + e.Reason }
