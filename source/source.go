// Package source publishes a store's log to a feed, and answers the requests of the
// feed's sinks. A feed is a JetStream stream with one writer at a time.
//
// Most programs run a source through package daemon. To put a store of your own behind
// a feed, implement Log (and Leader, if the store takes writes), and call New and Run.
// docs/reference/library.md has more.
//
// To read the code, start with machine.go, which decides what is published and when the
// store may take writes. publisher.go does the I/O for it, request_server.go answers
// the sinks, and acks.go tells writers when their commits are in the stream.
package source

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssdbjet/ssdbjet/internal/base/notify"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// Source writes one feed. Its methods may be called concurrently.
type Source struct {
	config      Config
	conn        *transport.Conn
	log         *slog.Logger
	copyLimiter *rate.Limiter // It is nil if COPY has no speed limit.
	// takeoverTimeout is a field so that a test can shorten it.
	takeoverTimeout time.Duration

	// closed ends when Close is called. Run holds running, so that Close can wait for it.
	closed    context.Context
	setClosed context.CancelFunc
	running   sync.Mutex

	ready     chan struct{}
	readyOnce sync.Once
	// ended is closed once nothing more will be published.
	ended     chan struct{}
	endedOnce sync.Once

	// override and handover are requests to the publisher; see environment. wakeup makes
	// an idle publisher look at them, and at requests for an ownership check.
	override atomic.Bool
	handover atomic.Bool
	wakeup   notify.Wakeup

	acks  ackTracker
	sinks sinkRegistry

	mu         sync.Mutex // It guards the fields below.
	status     Status
	phaseSince time.Time          // When status.State last changed.
	subjects   transport.Subjects // It is empty until the stream has been opened.
	promotedAt time.Time          // When the source took the feed from another writer.
}

// New connects to the feed's broker. A broker that cannot be reached yet is not an
// error. The Source does nothing until Run. Call Run or Close, since either one closes
// the connection.
func New(c Config) (*Source, error) {
	address, err := transport.ParseAddress(c.Feed)
	if err != nil {
		return nil, err
	}

	s := &Source{
		config:          c,
		log:             cmp.Or(c.Logger, slog.New(slog.DiscardHandler)).With("feed", address.String()),
		copyLimiter:     newCopyLimiter(c.CopySpeed),
		takeoverTimeout: takeoverTimeout,
		ready:           make(chan struct{}),
		ended:           make(chan struct{}),
		wakeup:          notify.NewWakeup(),
		status:          Status{Feed: address.String(), State: Connecting},
	}
	s.closed, s.setClosed = context.WithCancel(context.Background())
	s.conn, err = transport.Dial(address, "source", c.NATS)
	return s, err
}

// Run publishes until ctx ends or Close is called, and then returns nil. Call Flush
// first, to leave no commit unpublished. Run returns a *FencedError once the feed is
// another writer's, and an error if Leader.Lead fails. It retries after any other
// failure, which Status reports. The store takes no writes once Run has returned.
//
// Run may be called only once. After Close it returns nil at once.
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

	server := newRequestServer(ctx, s)
	var heartbeats sync.WaitGroup
	heartbeats.Go(func() { s.sendHeartbeats(ctx) })
	err := newPublisher(s, server).run(ctx)

	cancel()
	s.setEnded()
	heartbeats.Wait()
	server.close()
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

// Ready returns a channel that is closed after the source's first attempt to attach to
// the feed, whether that made the store lead or not.
func (s *Source) Ready() <-chan struct{} { return s.ready }

// Override lets the source publish its store whatever the feed holds now, even another
// dataset. It is used up as soon as the source begins to publish.
func (s *Source) Override() {
	s.override.Store(true)
	s.wakeup.Notify()
}

func (s *Source) setReady() { s.readyOnce.Do(func() { close(s.ready) }) }

func (s *Source) setEnded() { s.endedOnce.Do(func() { close(s.ended) }) }

// storeState returns the store's present state.
func (s *Source) storeState() State {
	store, _ := s.config.Log.Watch()
	return store
}
