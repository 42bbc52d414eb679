package transport

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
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

// HeartbeatRequest takes requests for a beat.
func (s Subjects) HeartbeatRequest() string { return string(s) + ".ask" }

// Handover takes the request that the source hand the feed over.
func (s Subjects) Handover() string { return string(s) + ".yield" }

// Heartbeat carries the source's heartbeats.
func (s Subjects) Heartbeat() string { return string(s) + ".beat" }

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
	// checkDue is when Append next looks at the stream's settings.
	checkDue time.Time
}

// A writer looks at its stream's settings every checkEvery, or over a slow link
// after up to maxCheckPause.
const (
	checkEvery    = time.Second
	maxCheckPause = 30 * time.Second
)

// OpenStream looks the feed's stream up.
func (c *Conn) OpenStream(ctx context.Context) (*Stream, error) {
	s, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.checkSettings(s.config()); err != nil {
		return nil, err
	}
	return s, nil
}

func (c *Conn) open(ctx context.Context) (*Stream, error) {
	if err := c.checkServer(); err != nil {
		return nil, err
	}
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
		Created: info.Created, conn: c, js: js, checkDue: time.Now().Add(checkEvery),
		end: streamEnd{info.State.LastSeq, info.State.LastTime.UnixNano()},
	}
	if info.State.Msgs == 0 {
		s.First = s.Last + 1
	}
	s.unbroken = info.State.Msgs == s.Last+1-s.First
	s.brisk = patience
	if info.Config.Replicas > 1 {
		s.brisk = handoverTime
	}
	return s, nil
}

func (s *Stream) config() jetstream.StreamConfig { return s.js.CachedInfo().Config }

// Append publishes one message, on the condition that the stream ends at Last.
// After any error its fate is unknown, and the stream must be opened again.
func (s *Stream) Append(ctx context.Context, msg []byte) error {
	if err := s.recheck(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.brisk+(3*patience-s.brisk)*time.Duration(len(msg))/wire.MaxMessage)
	defer cancel()
	ack, err := s.conn.JS.Publish(ctx, s.Subjects.Log(), msg, jetstream.WithExpectLastSequence(s.Last), jetstream.WithRetryAttempts(0))
	if err != nil {
		return s.explainAppend(err)
	}
	s.Last = ack.Sequence
	return nil
}
