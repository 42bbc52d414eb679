// Package natssink is a sink.Target that publishes a feed's events to a
// JetStream stream, one a message, on PREFIX.<type>.<op>.
//
// The stream is its own checkpoint: each message says where to go on after it,
// and is stored only right behind the one before. So a crash neither repeats an
// event nor reorders one.
package natssink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed"
)

// DefaultRetention bounds a new stream, unless Config says otherwise.
const DefaultRetention = 1 << 30

// patience bounds one exchange with JetStream.
const patience = 10 * time.Second

// Config configures a Target.
type Config struct {
	// URL is nats://[credentials@]HOST:PORT[,HOST:PORT]/PREFIX, with the options
	// of a feed's URL. PREFIX may have dots. Run one Target for each PREFIX.
	URL string
	// Feed is the feed's name, for the events' "feed".
	Feed string
	// Retention is the most bytes that a new stream keeps. A stream that already
	// takes PREFIX.> is used as it is.
	Retention int64
	// NATS adds options to the connection.
	NATS []nats.Option
}

// Target publishes events.
type Target struct {
	config Config
	conn   *feed.Conn
	prefix string

	stream  jetstream.Stream
	maxSize int    // of a message, or 0 if only the connection has a limit
	last    uint64 // the stream's last message
	at      place
	// wary says that a publish has failed, so the next waits for an answer of
	// its own, which names the cause.
	wary bool
}

// New connects to the broker; one that is away is no error.
func New(c Config) (*Target, error) {
	address, err := feed.ParseBroker(c.URL)
	if err != nil {
		return nil, err
	}
	tokens := strings.Split(address.Name, ".")
	for _, token := range tokens {
		if feed.CheckName(token) != nil {
			return nil, errors.New("the NATS URL must end in a subject prefix of letters, digits, _, - and dots, as in nats://HOST:PORT/events.main")
		}
	}
	if tokens[0] == "ssdbjet" {
		return nil, errors.New("subjects that begin with ssdbjet belong to feeds: choose another prefix, such as events")
	}
	conn, err := feed.Dial(address, "events", c.NATS)
	if err != nil {
		return nil, err
	}
	return &Target{config: c, conn: conn, prefix: address.Name}, nil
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

// Checkpoint creates the stream if there is none, and reads its last message.
func (t *Target) Checkpoint(ctx context.Context) (binlog.Checkpoint, error) {
	if err := t.conn.Down(); err != nil {
		return binlog.Checkpoint{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := t.open(ctx)
	if err != nil {
		return binlog.Checkpoint{}, t.explain(err)
	}
	info, at := stream.CachedInfo(), place{}
	if info.State.Msgs > 0 {
		msg, err := stream.GetMsg(ctx, info.State.LastSeq)
		if err == nil {
			if at, err = parsePlace(msg.Header.Get(placeHeader)); err != nil {
				return binlog.Checkpoint{}, fmt.Errorf("the last message of stream %s %w: keep other publishers off %s.>, and delete that message to copy again", info.Config.Name, err, t.prefix)
			}
		} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return binlog.Checkpoint{}, t.explain(err)
		}
	}
	if t.at.void && t.last == info.State.LastSeq {
		at = t.at
	}
	t.stream, t.last, t.at, t.maxSize = stream, info.State.LastSeq, at, max(0, int(info.Config.MaxMsgSize))
	return at.Checkpoint, nil
}

func (t *Target) open(ctx context.Context) (jetstream.Stream, error) {
	subjects := t.prefix + ".>"
	name, err := t.conn.JS.StreamNameBySubject(ctx, subjects)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return t.conn.JS.CreateStream(ctx, jetstream.StreamConfig{
			Name: t.name(), Description: "Events of the ssdbjet feed " + t.config.Feed, Subjects: []string{subjects},
			MaxBytes: cmp.Or(t.config.Retention, DefaultRetention), Duplicates: patience,
		})
	} else if err != nil {
		return nil, err
	}
	stream, err := t.conn.JS.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	if has := strings.Join(stream.CachedInfo().Config.Subjects, " "); has != subjects {
		return nil, fmt.Errorf("stream %s takes %s, but the events need a stream with the one subject %s: choose another prefix", name, has, subjects)
	}
	return stream, nil
}

// Probe fails if the stream no longer ends with the last event published.
// Call it only between batches, after Checkpoint has succeeded.
func (t *Target) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := t.conn.Down(); err != nil {
		return err
	}
	info, err := t.stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return errors.New("the stream of " + t.String() + " is gone")
	} else if err != nil {
		return t.explain(err)
	}
	if info.State.LastSeq != t.last {
		return fmt.Errorf("stream %s ends at message %d, not at %d: it has lost messages, or has another publisher", info.Config.Name, info.State.LastSeq, t.last)
	}
	return nil
}

func (t *Target) explain(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		return fmt.Errorf("no stream takes the events for %s: it will be made again", t)
	}
	return t.conn.Explain(err)
}
