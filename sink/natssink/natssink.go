// Package natssink is a sink.Target that publishes a feed's events to a JetStream
// stream. Each event is one JSON message on the subject PREFIX.<type>.<op>.
// docs/reference/events.md describes the events, and the settings that the stream
// may have.
//
// Give the result of [New] to sink.New, and call [Target.Close] after the sink has
// stopped.
//
// The target stores no checkpoint apart from the stream. Each message has a header
// that says where to resume if it is the stream's last, and NATS stores a message
// only directly after the one that the target expects. So neither a crash nor a
// second sink can repeat or reorder an event.
//
// To read the code, start with Target.Apply in publish.go, and then resume_point.go.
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

// DefaultRetention is the size of a new stream in bytes, unless Config.Retention is
// set or the broker has less room.
const DefaultRetention = 1 << 30

const (
	// requestTimeout limits an exchange with JetStream that may carry much data.
	requestTimeout = 10 * time.Second
	// shortTimeout limits a small request, which NATS may never answer.
	shortTimeout = 4 * time.Second

	instanceIDLength = 8
)

// Config configures a Target.
type Config struct {
	// URL is nats://[credentials@]HOST:PORT[,HOST:PORT]/PREFIX, with the options of
	// a feed's URL. PREFIX may contain dots. Run only one Target for each PREFIX.
	URL string
	// Feed is the feed's name. It becomes the "feed" field of every event.
	Feed string
	// Retention is the most bytes that a new stream keeps, or 0 for the default. If a
	// stream for PREFIX.> exists already, it keeps its settings, except that the
	// Target switches on batch publishing.
	Retention int64
	// NATS adds options to the connection.
	NATS []nats.Option
	// Logger, if not nil, gets warnings about the stream's settings, and about events
	// that the stream drops.
	Logger *slog.Logger
}

// Target publishes a feed's events to a stream. It implements sink.Target and
// sink.Prober.
type Target struct {
	config Config
	conn   *transport.Conn
	prefix string
	log    *slog.Logger
	// instanceID keeps the message ids of this Target's COPY apart from another sink's.
	instanceID string

	// stream is nil until Checkpoint has succeeded. info is the stream's state as of
	// the latest Checkpoint or Probe.
	stream jetstream.Stream
	info   *jetstream.StreamInfo
	// lastSeq is the number of the stream's last message, as far as this Target knows.
	lastSeq uint64
	// resume is the point from which the next batch continues.
	resume resumePoint

	// fastAcks receives NATS's answers to fast batches. It is nil until one is sent.
	fastAcks *nats.Subscription
	// atomicBatchLimit is the most messages that go into one atomic batch.
	atomicBatchLimit int
	// updateRefused says that NATS has refused a change of the stream's settings, so
	// the Target does not try again.
	updateRefused bool

	// loggedWarnings is the set of the warnings about settings that have been logged.
	loggedWarnings map[string]bool
	drops          dropWarningState
}

// New connects to the broker. It is not an error if the broker cannot be reached yet.
func New(c Config) (*Target, error) {
	address, err := transport.ParseBrokerAddress(c.URL)
	if err != nil {
		return nil, err
	}
	if err := checkPrefix(address.Name); err != nil {
		return nil, err
	}

	conn, err := transport.Dial(address, "events", c.NATS)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return &Target{
		config:           c,
		conn:             conn,
		prefix:           address.Name,
		log:              log.With("target", address.String()),
		instanceID:       rand.Text()[:instanceIDLength],
		atomicBatchLimit: maxAtomicBatch,
		loggedWarnings:   map[string]bool{},
	}, nil
}

func checkPrefix(prefix string) error {
	tokens := strings.Split(prefix, ".")
	for _, token := range tokens {
		if transport.CheckName(token) != nil {
			return errors.New("the NATS URL must end in a subject prefix of letters, digits, _, - and dots, " +
				"as in nats://HOST:PORT/events.main")
		}
	}
	if tokens[0] == "ssdbjet" {
		return errors.New("subjects that begin with ssdbjet belong to feeds: choose another prefix, such as events")
	}
	return nil
}

// Close closes the connection.
func (t *Target) Close() error {
	t.conn.Close()
	return nil
}

// String returns the URL without its credentials.
func (t *Target) String() string { return t.conn.String() }

// streamName is the name of a stream that the Target creates, and of the object store
// for large values. A stream that an operator created may have any name.
func (t *Target) streamName() string { return "EVENTS_" + strings.ReplaceAll(t.prefix, ".", "_") }

// Checkpoint returns the checkpoint in the stream's last message, or the zero
// Checkpoint if that message is gone. It first creates the stream if there is none,
// and checks the stream's settings.
func (t *Target) Checkpoint(ctx context.Context) (binlog.Checkpoint, error) {
	if err := t.conn.Unavailable(); err != nil {
		return binlog.Checkpoint{}, t.explain(err)
	}
	stream, err := t.openStream(ctx)
	if err != nil {
		return binlog.Checkpoint{}, err
	}
	info := stream.CachedInfo()
	resume, err := t.readResumePoint(ctx, stream)
	if err != nil {
		return binlog.Checkpoint{}, err
	}
	// Only this Target knows that the last message's resume point is of no use. That
	// stays true until something new is published.
	if t.resume.diverged && t.lastSeq == info.State.LastSeq {
		resume = t.resume
	}

	t.stream = stream
	t.info = info
	t.lastSeq = info.State.LastSeq
	t.resume = resume
	return resume.Checkpoint, nil
}

// Probe fails if the stream no longer ends with the last event that the Target
// published, or now has a setting that would make the events wrong. It also logs a
// warning if the stream is dropping events.
//
// Call it only between batches, after Checkpoint has succeeded.
func (t *Target) Probe(ctx context.Context) error {
	if err := t.conn.Unavailable(); err != nil {
		return t.explain(err)
	}
	infoCtx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	info, err := t.stream.Info(infoCtx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return errors.New("the stream of " + t.String() + " is gone")
	}
	if err != nil {
		return t.explain(err)
	}

	if err := t.checkStream(info); err != nil {
		return err
	}
	if info.State.LastSeq != t.lastSeq {
		return fmt.Errorf("stream %s ends at message %d, not at %d: it has lost messages, or has another publisher",
			info.Config.Name, info.State.LastSeq, t.lastSeq)
	}

	t.info = info
	t.warnOfDrops(ctx)
	return nil
}
