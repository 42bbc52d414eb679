package natssink

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// explain turns an error from NATS into one that tells an operator what to do.
//
// If the cause may go away by itself, the result is flagged as retryable. When the sink
// command starts, it waits after such an error, and exits after any other.
func (t *Target) explain(err error) error {
	explained := t.withAdvice(err)
	if isTransient(err) && !isClientMisconfigured(explained) {
		return retryable.Mark(explained)
	}
	return explained
}

func (t *Target) withAdvice(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		return fmt.Errorf("no stream takes the events for %s: it is gone and will be made again, or it has no leader", t)
	}
	if code := transport.ErrorCode(err); code != 0 {
		return fmt.Errorf("%s: %w: %s", t, err, adviceFor(code))
	}

	// JetStream has not answered, so the cause lies with the connection.
	err = t.conn.Explain(err)
	if errors.Is(err, nats.ErrPermissionViolation) {
		return fmt.Errorf("%w, or for the target of a sink those in docs/reference/events.md", err)
	}
	return err
}

func adviceFor(code jetstream.ErrorCode) string {
	switch code {
	case transport.CodeWrongLastSequence:
		return "the stream does not end where this sink left it, so run one sink for each prefix"
	case transport.CodeAccountFull:
		return "raise the account's quota, or lower the max_bytes of its streams until they leave some of it free"
	case transport.CodeServerFull:
		return "raise the NATS server's max_file, or lower the max_bytes of its streams"
	case transport.CodeStoreFailed:
		return "raise the stream's limits or remove events that were read, and check the NATS server's disk"
	case transport.CodeTooManyStreams:
		return "raise the account's max_streams"
	case transport.CodeNotEnabledInAccount:
		return "enable JetStream for the account"
	}
	return "check the stream's settings, and the log of NATS"
}

// isTransient reports whether JetStream has not answered, or has answered that it is
// not ready.
func isTransient(err error) bool {
	apiErr, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return true
	}
	switch apiErr.ErrorCode {
	case transport.CodeNotEnabledInAccount:
		return false
	case transport.CodeNoPeers, transport.CodeStreamOffline:
		return true
	}
	return apiErr.Code == http.StatusServiceUnavailable
}

// isClientMisconfigured reports whether an error is caused by the login, the user's
// permissions, TLS or the server's version. Waiting does not help with any of these.
func isClientMisconfigured(err error) bool {
	permanent := []error{
		nats.ErrAuthorization,
		nats.ErrAuthExpired,
		nats.ErrAuthRevoked,
		nats.ErrPermissionViolation,
		nats.ErrSecureConnWanted,
	}
	for _, cause := range permanent {
		if errors.Is(err, cause) {
			return true
		}
	}
	// A TLS alert and package transport's version check have no error types of their own.
	return strings.Contains(err.Error(), "tls: ") || strings.Contains(err.Error(), "is too old")
}
