package transport

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file turns the NATS client's errors, which are often a bare timeout, into
// errors that name the likely cause and tell an operator what to do.

var (
	// ErrNoStream says that the broker has no stream for the feed. Explain wraps it
	// in a sentence that says so, and its own text is only the advice.
	ErrNoStream = errors.New("a sidecar or relay opens its feed only after its own first COPY; " +
		"otherwise check the feed's name, and that its master runs")
	// ErrNoSource says that nobody answers requests on the feed's subjects.
	ErrNoSource = errors.New("the feed's source does not answer: check that its master runs and can reach NATS")
)

// Unavailable returns why the broker cannot be reached or used at present, or nil
// if it can.
func (c *Conn) Unavailable() error {
	if c.NATS.IsConnected() {
		if err := checkVersion(c.NATS.ConnectedServerVersion()); err != nil {
			return fmt.Errorf("cannot use the broker of %s: %w", c.Address, err)
		}
		return nil
	}

	cause := c.NATS.LastError()
	if recorded := c.lastAsyncError.Load(); cause == nil && recorded != nil {
		cause = *recorded
	}
	if cause == nil {
		cause = nats.ErrNoServers
	}
	advice := "check the URL, the credentials, and that the broker runs"
	if isTLSError(cause) {
		advice = "check that the broker and the URL agree on TLS, and the URL's ?ca=, ?cert= and ?key="
	}
	return fmt.Errorf("cannot reach NATS for %s (%w): %s", c.Address, cause, advice)
}

func isTLSError(err error) bool {
	if errors.Is(err, nats.ErrTLS) || errors.Is(err, nats.ErrSecureConnWanted) {
		return true
	}
	// A TLS alert from the server has no error type of its own.
	return strings.Contains(err.Error(), "tls: ")
}

// Explain turns an error from NATS into one that says what to do. It returns nil
// for nil.
func (c *Conn) Explain(err error) error {
	if err == nil {
		return nil
	}
	// A request that fails for one of these two reasons usually just times out, so
	// they take precedence over err.
	if unavailable := c.Unavailable(); unavailable != nil {
		return unavailable
	}
	if denied := c.permissionError.Swap(nil); denied != nil {
		return fmt.Errorf("NATS refuses this user for %s (%w): grant the permissions in docs/reference/security.md",
			c.Address, *denied)
	}

	noJetStream := errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("there is no feed at %s: %w", c.Address, ErrNoStream)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return fmt.Errorf("this user's NATS account has no JetStream, which %s needs: enable it for the account; "+
			"if an embedded broker has several accounts with JetStream, name the one for the feed SSDBJET", c.Address)
	case noJetStream && c.Domain != "":
		return fmt.Errorf("JetStream domain %s does not answer for %s: "+
			"the leaf node connection to it is down, or ?domain= is wrong", c.Domain, c.Address)
	case noJetStream:
		return fmt.Errorf("JetStream does not answer for %s: "+
			"enable it on the broker, or give ?domain= if the feed is behind a leaf node connection", c.Address)
	case errors.Is(err, jetstream.ErrMaximumConsumersLimit):
		return fmt.Errorf("NATS allows no further reader of %s: raise max_consumers for the stream or the account",
			c.Address)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrTimeout):
		return fmt.Errorf("JetStream did not answer in time for %s: it may be electing a leader, or out of disk",
			c.Address)
	}
	return fmt.Errorf("feed %s: %w", c.Address, err)
}

// ExplainNoAnswer returns the error for a request that the source did not answer.
// It is ErrNoSource, unless this connection is down or lacks a permission.
func (c *Conn) ExplainNoAnswer() error {
	if c.Unavailable() != nil || c.permissionError.Load() != nil {
		return c.Explain(ErrNoSource)
	}
	return ErrNoSource
}
