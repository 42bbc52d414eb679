package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/wire"
)

// StreamName returns the name of a feed's stream.
func StreamName(feed string) string { return "SSDBJET_" + feed }

// Subjects is what a feed's subjects begin with: ssdbjet.DOMAIN.NAME. Subjects
// cross leaf links, so the domain keeps two sites' feeds of one name apart.
type Subjects string

// Log is the subject of the stream's messages.
func (s Subjects) Log() string { return string(s) + ".log" }

// Copy takes requests for chunks.
func (s Subjects) Copy() string { return string(s) + ".copy" }

// Ask takes requests for a beat.
func (s Subjects) Ask() string { return string(s) + ".ask" }

// Yield takes the request that the source hand the feed over.
func (s Subjects) Yield() string { return string(s) + ".yield" }

// Beat carries the source's heartbeats.
func (s Subjects) Beat() string { return string(s) + ".beat" }

// Report carries the sinks' reports.
func (s Subjects) Report() string { return string(s) + ".report" }

// Stream is a feed's stream, as it was when it was opened.
type Stream struct {
	Subjects Subjects
	// First and Last number its messages. It is empty if Last is below First.
	First, Last uint64
	// Created tells a stream from one that was made again under its name.
	Created time.Time

	conn *Conn
	js   jetstream.Stream
	end  streamEnd
	// unbroken says that no message between First and Last has been deleted.
	unbroken bool
	// brisk is how long a small request may take before it counts as dropped.
	brisk time.Duration
}

// Open looks the feed's stream up.
func (c *Conn) Open(ctx context.Context) (*Stream, error) {
	if c.NATS.ConnectedClusterName() != "" {
		if js, err := c.lookUp(ctx, handoverTime); !errors.Is(err, context.DeadlineExceeded) {
			return c.wrap(js, err)
		}
	}
	s, err := c.wrap(c.lookUp(ctx, patience))
	if err == nil {
		s.brisk = patience // the link may be that slow
	}
	return s, err
}

func (c *Conn) lookUp(ctx context.Context, wait time.Duration) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return c.JS.Stream(ctx, StreamName(c.Name))
}

func (c *Conn) wrap(js jetstream.Stream, err error) (*Stream, error) {
	if err != nil {
		return nil, c.Explain(err)
	}
	info := js.CachedInfo()
	prefix, ok := strings.CutSuffix(strings.Join(info.Config.Subjects, " "), "."+c.Name+".log")
	if !ok || len(info.Config.Subjects) != 1 {
		return nil, fmt.Errorf("stream %s is no feed: give it the one subject ssdbjet.DOMAIN.%s.log (DOMAIN is _ if there is none), or delete it", info.Config.Name, c.Name)
	}
	// A replica of a clustered stream answers for it while there is no leader,
	// and may be behind.
	if info.Cluster != nil && info.Cluster.Leader == "" {
		return nil, fmt.Errorf("the stream of %s has no leader: a majority of its NATS servers must run", c.Address)
	}
	s := &Stream{
		Subjects: Subjects(prefix + "." + c.Name), First: info.State.FirstSeq, Last: info.State.LastSeq,
		Created: info.Created, conn: c, js: js,
		end: streamEnd{info.State.LastSeq, info.State.LastTime.UnixNano()},
	}
	if info.State.Msgs == 0 {
		s.First = s.Last + 1
	}
	if s.unbroken, s.brisk = info.State.Msgs == s.Last+1-s.First, patience; info.Config.Replicas > 1 {
		s.brisk = handoverTime
	}
	return s, nil
}

// Limits is what a source wants of its stream.
type Limits struct {
	Retention int64
	// Replicas is 0 to leave the number alone.
	Replicas int
}

// setRetention is the metadata key that holds the limit that a source last set.
// A stream with any other limit has been set by an operator, and stays so.
const setRetention = "ssdbjet.retention"

// Ensure opens the feed's stream, and makes it if there is none.
func (c *Conn) Ensure(ctx context.Context, want Limits) (*Stream, error) {
	if limit := c.NATS.MaxPayload(); c.NATS.IsConnected() && limit < wire.MaxMessage+1024 {
		return nil, fmt.Errorf("the broker of %s takes messages of %d bytes only: set its max_payload to 1MB", c.Address, limit)
	}
	s, err := c.Open(ctx)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	retention := strconv.FormatInt(want.Retention, 10)
	if errors.Is(err, ErrNoStream) {
		account, err := c.JS.AccountInfo(ctx)
		if err != nil {
			return nil, c.Explain(err)
		}
		return c.wrap(c.JS.CreateStream(ctx, jetstream.StreamConfig{
			Name: StreamName(c.Name), Description: "ssdbjet feed " + c.Name,
			Subjects: []string{Subjects("ssdbjet." + cmp.Or(account.Domain, "_") + "." + c.Name).Log()},
			MaxBytes: want.Retention, Replicas: want.Replicas, Storage: jetstream.FileStorage,
			Metadata: map[string]string{setRetention: retention},
		}))
	} else if err != nil {
		return nil, err
	}
	config := s.js.CachedInfo().Config
	ours := config.Metadata[setRetention] == strconv.FormatInt(config.MaxBytes, 10)
	if !ours || config.MaxBytes == want.Retention && (want.Replicas == 0 || want.Replicas == config.Replicas) {
		return s, nil
	}
	config.MaxBytes, config.Replicas, config.Metadata[setRetention] = want.Retention, cmp.Or(want.Replicas, config.Replicas), retention
	return c.wrap(c.JS.UpdateStream(ctx, config))
}

// Append publishes one message, on the condition that the stream ends at Last.
// After any error its fate is unknown, and the stream must be opened again.
func (s *Stream) Append(ctx context.Context, msg []byte) error {
	ctx, cancel := context.WithTimeout(ctx, s.brisk+(3*patience-s.brisk)*time.Duration(len(msg))/wire.MaxMessage)
	defer cancel()
	ack, err := s.conn.JS.Publish(ctx, s.Subjects.Log(), msg, jetstream.WithExpectLastSequence(s.Last), jetstream.WithRetryAttempts(0))
	if err != nil {
		return s.conn.Explain(err)
	}
	s.Last = ack.Sequence
	return nil
}
