package transport

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Stream is a handle on a feed's JetStream stream. Its fields describe the stream at
// the time when it was opened, except that Append advances Last. To see what other
// writers have added since, open the stream again.
//
// JetStream numbers a stream's messages. In this package "seq" means such a message
// number, unless it is the Seq of a binlog.Position.
type Stream struct {
	Subjects Subjects
	// First and Last are the numbers of the oldest and the newest message. The
	// stream is empty if Last is below First.
	First, Last uint64
	// Created tells this stream apart from one that was deleted and created again
	// under the same name.
	Created time.Time

	conn *Conn
	js   jetstream.Stream
	// lastAtOpen identifies the message that was the last when the stream was opened.
	lastAtOpen messageID
	// contiguous says that no message between First and Last has been deleted.
	contiguous bool
	// smallRequestTimeout is how long a small request may take before it counts as
	// dropped.
	smallRequestTimeout time.Duration
	// nextSettingsCheck is when Append checks the stream's settings again.
	nextSettingsCheck time.Time
}

// OpenStream opens the feed's stream. If there is none, the error wraps ErrNoStream.
// On a connection that has called EnsureStream, it also checks the stream's settings.
func (c *Conn) OpenStream(ctx context.Context) (*Stream, error) {
	stream, err := c.openUnchecked(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.checkSettings(stream.config()); err != nil {
		return nil, err
	}
	return stream, nil
}

// openUnchecked opens the stream without checking its settings.
func (c *Conn) openUnchecked(ctx context.Context) (*Stream, error) {
	if err := c.checkServer(); err != nil {
		return nil, err
	}
	if c.NATS.ConnectedClusterName() != "" {
		js, err := c.lookUpStream(ctx, shortTimeout)
		if !errors.Is(err, context.DeadlineExceeded) {
			return c.newStream(js, err)
		}
	}

	stream, err := c.newStream(c.lookUpStream(ctx, requestTimeout))
	if err != nil {
		return nil, err
	}
	// No short attempt has succeeded, so the network may be too slow for one.
	stream.smallRequestTimeout = requestTimeout
	return stream, nil
}

func (c *Conn) lookUpStream(ctx context.Context, timeout time.Duration) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c.JS.Stream(ctx, StreamName(c.Name))
}

// newStream takes the results of a JetStream call that looks up, creates or updates
// the feed's stream, and returns a Stream or an explained error.
func (c *Conn) newStream(js jetstream.Stream, err error) (*Stream, error) {
	if err != nil {
		return nil, c.Explain(err)
	}
	info := js.CachedInfo()
	subjects, err := subjectsOf(&info.Config, c.Name)
	if err != nil {
		return nil, err
	}
	// While a replicated stream has no leader, any of its replicas answers for it,
	// and that replica may be behind.
	if info.Cluster != nil && info.Cluster.Leader == "" {
		return nil, fmt.Errorf("the stream of %s has no leader: a majority of its NATS servers must run", c.Address)
	}

	state := &info.State
	stream := &Stream{
		Subjects:            subjects,
		First:               state.FirstSeq,
		Last:                state.LastSeq,
		Created:             info.Created,
		conn:                c,
		js:                  js,
		lastAtOpen:          messageID{seq: state.LastSeq, storedAt: state.LastTime.UnixNano()},
		smallRequestTimeout: requestTimeout,
		nextSettingsCheck:   time.Now().Add(minSettingsCheckInterval),
	}
	if state.Msgs == 0 {
		stream.First = stream.Last + 1
	}
	stream.contiguous = state.Msgs == stream.Last+1-stream.First
	if info.Config.Replicas > 1 {
		stream.smallRequestTimeout = shortTimeout
	}
	return stream, nil
}

// subjectsOf derives a feed's subjects from the one subject that its stream stores.
func subjectsOf(config *jetstream.StreamConfig, feed string) (Subjects, error) {
	if len(config.Subjects) == 1 {
		if prefix, ok := strings.CutSuffix(config.Subjects[0], "."+feed+".log"); ok {
			return Subjects(prefix + "." + feed), nil
		}
	}
	return "", fmt.Errorf("stream %s is not a feed: "+
		"give it the one subject ssdbjet.DOMAIN.%s.log (DOMAIN is _ if there is none), or delete it", config.Name, feed)
}

// config returns the settings that the stream had when it was opened.
func (s *Stream) config() jetstream.StreamConfig { return s.js.CachedInfo().Config }
