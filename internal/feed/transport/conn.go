package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// patience bounds one request to JetStream. A cluster drops requests while it
// elects a leader, so a short wait and a new try beat a long wait.
const patience = 3 * time.Second

// handoverTime bounds a first try in a cluster. A NATS server that stops hands
// its streams over in far less, but drops the requests that are under way.
const handoverTime = 400 * time.Millisecond

// Conn is a connection to a feed's broker. It reconnects for ever.
type Conn struct {
	Address
	NATS *nats.Conn
	JS   jetstream.JetStream

	dialer  dialer
	trouble atomic.Pointer[error]
	denied  atomic.Pointer[error]
	tail    atomic.Pointer[knownTail]

	// These are for a connection that writes the stream.
	wanted    atomic.Pointer[StreamOptions]
	overQuota atomic.Bool // an append has met a quota since the last Ensure
	warned    sync.Map    // the warnings that have been logged
}

// Dial connects to a broker. One that cannot be reached yet is no error.
func Dial(a Address, client string, extra []nats.Option) (*Conn, error) {
	c := &Conn{Address: a}
	noted := make(chan struct{})
	markNoted := sync.OnceFunc(func() { close(noted) })
	note := func(_ *nats.Conn, err error) {
		if err != nil {
			c.trouble.Store(&err)
			markNoted()
		}
	}
	servers, credentials := a.servers()
	nc, err := nats.Connect(servers, slices.Concat([]nats.Option{
		nats.Name("ssdbjet " + client),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(200 * time.Millisecond), nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		// A publish made offline must fail now, not go out later.
		nats.ReconnectBufSize(-1),
		nats.SetCustomDialer(&c.dialer), nats.PingInterval(pingEvery), nats.MaxPingsOutstanding(1000), nats.FlusherTimeout(deadAfter),
		nats.DisconnectErrHandler(note), nats.ReconnectErrHandler(note),
		nats.ErrorHandler(func(nc *nats.Conn, _ *nats.Subscription, err error) {
			note(nc, err)
			if errors.Is(err, nats.ErrPermissionViolation) {
				c.denied.Store(&err)
			}
		}),
	}, credentials, extra)...)
	if err != nil {
		return nil, fmt.Errorf("cannot set up the connection to %s: %w", a, err)
	}
	// The reason why the first attempt failed comes a moment later, to a handler.
	// Without it the first message, which is the one that gets logged, would mislead.
	if !nc.IsConnected() {
		select {
		case <-noted:
		case <-time.After(time.Second):
		}
	}
	c.NATS = nc
	if a.Domain == "" {
		c.JS, err = jetstream.New(nc)
	} else {
		c.JS, err = jetstream.NewWithDomain(nc, a.Domain)
	}
	if err != nil {
		nc.Close()
		return nil, err
	}
	return c, nil
}

// Close sends what is buffered, and closes the connection.
func (c *Conn) Close() { c.NATS.Close() }

// Unavailable returns why the broker cannot be reached or used at present, or nil.
func (c *Conn) Unavailable() error {
	if c.NATS.IsConnected() {
		if err := checkVersion(c.NATS.ConnectedServerVersion()); err != nil {
			return fmt.Errorf("cannot use the broker of %s: %w", c.Address, err)
		}
		return nil
	}
	cause := c.NATS.LastError()
	if noted := c.trouble.Load(); cause == nil && noted != nil {
		cause = *noted
	}
	if cause == nil {
		cause = nats.ErrNoServers
	}
	advice := "check the URL, the credentials, and that the broker runs"
	if failedOverTLS(cause) {
		advice = "check that the broker and the URL agree on TLS, and the URL's ?ca=, ?cert= and ?key="
	}
	return fmt.Errorf("cannot reach NATS for %s (%w): %s", c.Address, cause, advice)
}

func failedOverTLS(err error) bool {
	// An alert from the other side has no type of its own.
	return errors.Is(err, nats.ErrTLS) || errors.Is(err, nats.ErrSecureConnWanted) || strings.Contains(err.Error(), "tls: ")
}

// ConnectionID numbers the connection to the broker; it changes with each reconnect.
func (c *Conn) ConnectionID() uint64 { return c.NATS.Stats().Reconnects }

// ErrNoStream says that the broker has no stream for the feed.
var ErrNoStream = errors.New("a sidecar or relay opens its feed only after its own first COPY; otherwise check the feed's name, and that its master runs")

// Explain turns an error from NATS into one that says what to do.
func (c *Conn) Explain(err error) error {
	if err == nil {
		return nil
	}
	if down := c.Unavailable(); down != nil {
		return down
	}
	if denied := c.denied.Swap(nil); denied != nil {
		return fmt.Errorf("NATS refuses this user for %s (%w): grant the permissions in docs/security.md", c.Address, *denied)
	}
	absent := errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("there is no feed at %s: %w", c.Address, ErrNoStream)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return fmt.Errorf("this user's NATS account has no JetStream, which %s needs: enable it for the account; if an embedded broker has several accounts with JetStream, name the one for the feed SSDBJET", c.Address)
	case absent && c.Domain != "":
		return fmt.Errorf("JetStream domain %s does not answer for %s: the leaf link to it is down, or ?domain= is wrong", c.Domain, c.Address)
	case absent:
		return fmt.Errorf("JetStream does not answer for %s: enable it on the broker, or give ?domain= if the feed is behind a leaf link", c.Address)
	case errors.Is(err, jetstream.ErrMaximumConsumersLimit):
		return fmt.Errorf("NATS allows no further reader of %s: raise max_consumers for the stream or the account", c.Address)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrTimeout):
		return fmt.Errorf("JetStream did not answer in time for %s: it may be electing a leader, or out of disk", c.Address)
	}
	return fmt.Errorf("feed %s: %w", c.Address, err)
}

// ErrNoSource says that nobody answers on a feed's request subjects.
var ErrNoSource = errors.New("the feed's source does not answer: check that its master runs and can reach NATS")

// ExplainNoAnswer explains a request to the source that got no answer.
func (c *Conn) ExplainNoAnswer() error {
	if c.Unavailable() != nil || c.denied.Load() != nil {
		return c.Explain(ErrNoSource)
	}
	return ErrNoSource
}

// RequestHeartbeat sends a request to the feed's source on subject, and returns its beat.
func (c *Conn) RequestHeartbeat(ctx context.Context, subject string, ask wire.HeartbeatRequest) (wire.Heartbeat, error) {
	msg, err := c.NATS.RequestWithContext(ctx, subject, wire.Marshal(ask))
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) {
		return wire.Heartbeat{}, c.ExplainNoAnswer()
	} else if err != nil {
		return wire.Heartbeat{}, c.Explain(err)
	}
	return wire.Unmarshal[wire.Heartbeat](msg.Data)
}

// Sleep waits for d, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
