package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	// requestTimeout limits one request to JetStream. A cluster drops requests while
	// it elects a leader, so it is better to retry soon than to wait long.
	requestTimeout = 3 * time.Second
	// shortTimeout limits the first attempt of a small request in a cluster. A NATS
	// server that shuts down hands its streams over in far less time than this, but
	// it drops the requests that are in flight.
	shortTimeout = 400 * time.Millisecond
	// longTimeout limits a request that carries a message of the largest size, or a
	// series of small requests.
	longTimeout = 3 * requestTimeout

	reconnectWait   = 200 * time.Millisecond
	reconnectJitter = 100 * time.Millisecond
	// firstErrorTimeout is how long Dial waits to learn why it could not connect.
	firstErrorTimeout = time.Second
)

// Conn is a connection to a feed's broker. It reconnects by itself, without limit.
type Conn struct {
	Address
	NATS *nats.Conn
	JS   jetstream.JetStream

	dialer dialer
	// The NATS client reports some errors only to its handlers, and not to the call
	// that caused them. lastAsyncError is the latest of these, and permissionError is
	// the latest permission violation that Explain has not reported yet.
	lastAsyncError  atomic.Pointer[error]
	permissionError atomic.Pointer[error]
	cachedTail      atomic.Pointer[cachedTail]

	// The remaining fields are used only by a connection that writes the stream.

	// streamOptions are those of the latest EnsureStream.
	streamOptions atomic.Pointer[StreamOptions]
	// hitQuota says that an append has run into a quota since the last EnsureStream.
	hitQuota atomic.Bool
	// loggedWarnings is the set of the warnings that have been logged.
	loggedWarnings sync.Map
}

// Dial connects to a broker. It is not an error if the broker cannot be reached yet:
// the connection keeps trying, and Unavailable says why it fails. clientName is
// shown in NATS's monitoring, and extra overrides the default options.
func Dial(address Address, clientName string, extra []nats.Option) (*Conn, error) {
	c := &Conn{Address: address}
	firstError := make(chan struct{})
	signalError := sync.OnceFunc(func() { close(firstError) })

	options := slices.Concat(
		c.connectionOptions(clientName),
		c.errorHandlers(signalError),
		address.credentialOptions(),
		extra,
	)
	nc, err := nats.Connect(address.serverURLs(), options...)
	if err != nil {
		return nil, fmt.Errorf("cannot set up the connection to %s: %w", address, err)
	}

	// If the first attempt failed, a handler learns the reason a moment later. Wait
	// for it, because callers log only their first error, which would otherwise
	// name the wrong cause.
	if !nc.IsConnected() {
		select {
		case <-firstError:
		case <-time.After(firstErrorTimeout):
		}
	}

	c.NATS = nc
	if address.Domain == "" {
		c.JS, err = jetstream.New(nc)
	} else {
		c.JS, err = jetstream.NewWithDomain(nc, address.Domain)
	}
	if err != nil {
		nc.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) connectionOptions(clientName string) []nats.Option {
	const unlimited, disabled = -1, -1
	return []nats.Option{
		nats.Name("ssdbjet " + clientName),

		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(unlimited),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectJitter(reconnectJitter, reconnectJitter),
		// A publish while disconnected must fail at once, and not be sent later.
		nats.ReconnectBufSize(disabled),

		// The dialer decides when a connection is dead, and not the count of pings.
		nats.SetCustomDialer(&c.dialer),
		nats.PingInterval(pingInterval),
		nats.MaxPingsOutstanding(maxUnansweredPings),
		nats.FlusherTimeout(idleTimeout),
	}
}

// errorHandlers returns the options that record the client's asynchronous errors
// in c. They call onError after each one.
func (c *Conn) errorHandlers(onError func()) []nats.Option {
	record := func(_ *nats.Conn, err error) {
		if err != nil {
			c.lastAsyncError.Store(&err)
			onError()
		}
	}
	return []nats.Option{
		nats.DisconnectErrHandler(record),
		nats.ReconnectErrHandler(record),
		nats.ErrorHandler(func(nc *nats.Conn, _ *nats.Subscription, err error) {
			record(nc, err)
			if errors.Is(err, nats.ErrPermissionViolation) {
				c.permissionError.Store(&err)
			}
		}),
	}
}

// Close sends what is buffered, and closes the connection.
func (c *Conn) Close() { c.NATS.Close() }

// ConnectionID returns a number that changes whenever the client reconnects. If it
// has changed, core NATS messages may have been missed.
func (c *Conn) ConnectionID() uint64 { return c.NATS.Stats().Reconnects }

// RequestHeartbeat sends a request to the feed's source on subject, and returns the
// heartbeat with which the source answers.
func (c *Conn) RequestHeartbeat(
	ctx context.Context, subject string, request wire.HeartbeatRequest,
) (wire.Heartbeat, error) {
	msg, err := c.NATS.RequestWithContext(ctx, subject, wire.Marshal(request))
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) {
		return wire.Heartbeat{}, c.ExplainNoAnswer()
	}
	if err != nil {
		return wire.Heartbeat{}, c.Explain(err)
	}
	return wire.Unmarshal[wire.Heartbeat](msg.Data)
}

// Sleep waits until d has passed or ctx has ended. It returns false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
