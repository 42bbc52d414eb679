// Package natssink is a sink.Target that publishes a feed's events to a
// JetStream stream, one a message, on PREFIX.<type>.<op>.
//
// The stream is its own checkpoint: each message says where to go on after it,
// and is stored only right behind the one before. So neither a crash nor a second
// sink repeats an event or reorders one.
package natssink

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// DefaultRetention bounds a new stream, unless Config says otherwise or the
// broker has less room.
const DefaultRetention = 1 << 30

const (
	// patience bounds an exchange with JetStream that may carry much data.
	patience = 10 * time.Second
	// briefPatience bounds a small request, which NATS may never answer.
	briefPatience = 4 * time.Second
)

// Config configures a Target.
type Config struct {
	// URL is nats://[credentials@]HOST:PORT[,HOST:PORT]/PREFIX, with the options
	// of a feed's URL. PREFIX may have dots. Run one Target for each PREFIX.
	URL string
	// Feed is the feed's name, for the events' "feed".
	Feed string
	// Retention is the most bytes that a new stream keeps. A stream that already
	// takes PREFIX.> keeps its settings, except that batches are switched on.
	Retention int64
	// NATS adds options to the connection.
	NATS []nats.Option
	// Logger, if not nil, gets warnings about the stream's settings, and about
	// events that the stream drops.
	Logger *slog.Logger
}

// Target publishes events.
type Target struct {
	config Config
	conn   *transport.Conn
	prefix string
	log    *slog.Logger

	stream jetstream.Stream
	info   *jetstream.StreamInfo // as of the latest Checkpoint or Probe
	last   uint64                // the stream's last message
	at     place

	// id keeps the message ids of this Target's COPY apart from another sink's.
	id string
	// answers receives what NATS says about fast batches, once there has been one.
	answers *nats.Subscription
	// atomicLimit is the most messages that go into one atomic batch.
	atomicLimit int
	// mayNotUpdate says that NATS has refused a change of the stream's settings.
	mayNotUpdate bool
	// warned holds the warnings about settings that have been logged.
	warned map[string]bool
	drops  dropWatch
}

// New connects to the broker; one that is away is no error.
func New(c Config) (*Target, error) {
	address, err := transport.ParseBrokerAddress(c.URL)
	if err != nil {
		return nil, err
	}
	tokens := strings.Split(address.Name, ".")
	for _, token := range tokens {
		if transport.CheckName(token) != nil {
			return nil, errors.New("the NATS URL must end in a subject prefix of letters, digits, _, - and dots, as in nats://HOST:PORT/events.main")
		}
	}
	if tokens[0] == "ssdbjet" {
		return nil, errors.New("subjects that begin with ssdbjet belong to feeds: choose another prefix, such as events")
	}
	conn, err := transport.Dial(address, "events", c.NATS)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(c.Logger, slog.New(slog.DiscardHandler)).With("target", address.String())
	return &Target{
		config:      c,
		conn:        conn,
		prefix:      address.Name,
		log:         log,
		id:          rand.Text()[:8],
		atomicLimit: maxAtomicBatch,
		warned:      map[string]bool{},
	}, nil
}

// Close closes the connection.
func (t *Target) Close() error {
	t.conn.Close()
	return nil
}

// String returns the URL without its credentials.
func (t *Target) String() string { return t.conn.String() }

// name is that of the stream, and of the bucket for large values.
func (t *Target) name() string { return "EVENTS_" + strings.ReplaceAll(t.prefix, ".", "_") }

// Checkpoint creates the stream if there is none, checks its settings, and reads
// its last message.
func (t *Target) Checkpoint(ctx context.Context) (binlog.Checkpoint, error) {
	if err := t.conn.Unavailable(); err != nil {
		return binlog.Checkpoint{}, t.explain(err)
	}
	stream, err := t.open(ctx)
	if err != nil {
		return binlog.Checkpoint{}, err
	}
	info := stream.CachedInfo()
	at, err := t.lastPlace(ctx, stream)
	if err != nil {
		return binlog.Checkpoint{}, err
	}
	if t.at.void && t.last == info.State.LastSeq {
		at = t.at
	}
	t.stream = stream
	t.info = info
	t.last = info.State.LastSeq
	t.at = at
	return at.Checkpoint, nil
}

// Probe fails if the stream no longer ends with the last event published, or has
// been given a setting that would spoil the events. It warns of dropped events.
// Call it only between batches, after Checkpoint has succeeded.
func (t *Target) Probe(ctx context.Context) error {
	if err := t.conn.Unavailable(); err != nil {
		return t.explain(err)
	}
	asking, cancel := context.WithTimeout(ctx, briefPatience)
	defer cancel()
	info, err := t.stream.Info(asking)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return errors.New("the stream of " + t.String() + " is gone")
	} else if err != nil {
		return t.explain(err)
	}
	if err := t.check(info); err != nil {
		return err
	}
	if info.State.LastSeq != t.last {
		return fmt.Errorf("stream %s ends at message %d, not at %d: it has lost messages, or has another publisher", info.Config.Name, info.State.LastSeq, t.last)
	}
	t.info = info
	t.warnOfDrops(ctx)
	return nil
}
