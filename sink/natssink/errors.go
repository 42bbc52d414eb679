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

// These are the codes of JetStream's errors that the Target tells apart.
const (
	codeAccountFull        jetstream.ErrorCode = 10002
	codeNoPeers            jetstream.ErrorCode = 10005
	codeServerFull         jetstream.ErrorCode = 10023
	codeUnknownSetting     jetstream.ErrorCode = 10025
	codeTooManyStreams     jetstream.ErrorCode = 10027
	codeNotForAccount      jetstream.ErrorCode = 10039
	codeWrongLastSequence  jetstream.ErrorCode = 10071
	codeStoreFailed        jetstream.ErrorCode = 10077
	codeMaxBytesRequired   jetstream.ErrorCode = 10113
	codeStreamOffline      jetstream.ErrorCode = 10118
	codeBatchIncomplete    jetstream.ErrorCode = 10176
	codeUnsupportedInBatch jetstream.ErrorCode = 10177
	codeBatchTooLarge      jetstream.ErrorCode = 10199
)

// explain turns an error from NATS into one that says what to do, and marks it if
// waiting can mend it.
func (t *Target) explain(err error) error {
	explained := t.advise(err)
	if mayPass(err) && !refusesClient(explained) {
		return retryable.Mark(explained)
	}
	return explained
}

func (t *Target) advise(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		return fmt.Errorf("no stream takes the events for %s: it is gone and will be made again, or it has no leader", t)
	}
	var advice string
	switch transport.ErrorCode(err) {
	case 0:
		err = t.conn.Explain(err)
		if errors.Is(err, nats.ErrPermissionViolation) {
			return fmt.Errorf("%w, or for the target of a sink those in docs/events.md", err)
		}
		return err
	case codeWrongLastSequence:
		advice = "the stream does not end where this sink left it, so run one sink for each prefix"
	case codeAccountFull:
		advice = "raise the account's quota, or lower the max_bytes of its streams until they leave some of it free"
	case codeServerFull:
		advice = "raise the NATS server's max_file, or lower the max_bytes of its streams"
	case codeStoreFailed:
		advice = "raise the stream's limits or remove events that were read, and check the NATS server's disk"
	case codeTooManyStreams:
		advice = "raise the account's max_streams"
	case codeNotForAccount:
		advice = "enable JetStream for the account"
	default:
		advice = "check the stream's settings, and the log of NATS"
	}
	return fmt.Errorf("%s: %w: %s", t, err, advice)
}

// mayPass reports whether JetStream has given no answer, or has answered that it
// is not ready.
func mayPass(err error) bool {
	answer, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return true
	}
	switch answer.ErrorCode {
	case codeNotForAccount:
		return false
	case codeNoPeers, codeStreamOffline:
		return true
	}
	return answer.Code == http.StatusServiceUnavailable
}

// refusesClient reports whether an error lies with the login, the user's rights,
// TLS or the server's version.
func refusesClient(err error) bool {
	mistakes := []error{nats.ErrAuthorization, nats.ErrAuthExpired, nats.ErrAuthRevoked, nats.ErrPermissionViolation, nats.ErrSecureConnWanted}
	for _, mistake := range mistakes {
		if errors.Is(err, mistake) {
			return true
		}
	}
	// These have no types of their own.
	return strings.Contains(err.Error(), "tls: ") || strings.Contains(err.Error(), "is too old")
}
