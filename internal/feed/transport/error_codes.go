package transport

import (
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// These are the error codes of JetStream's API that a feed or the NATS target must
// tell apart.
const (
	CodeAccountFull         jetstream.ErrorCode = 10002
	CodeNoPeers             jetstream.ErrorCode = 10005
	CodeServerFull          jetstream.ErrorCode = 10023
	CodeUnknownSetting      jetstream.ErrorCode = 10025
	CodeTooManyStreams      jetstream.ErrorCode = 10027
	CodeNotEnabledInAccount jetstream.ErrorCode = 10039
	CodeStorageFull         jetstream.ErrorCode = 10047
	CodeMessageTooLarge     jetstream.ErrorCode = 10054
	CodeWrongLastSequence   jetstream.ErrorCode = 10071
	CodeStoreFailed         jetstream.ErrorCode = 10077
	CodeMaxBytesRequired    jetstream.ErrorCode = 10113
	CodeStreamOffline       jetstream.ErrorCode = 10118
	CodeStreamTooLarge      jetstream.ErrorCode = 10122
	CodeBatchIncomplete     jetstream.ErrorCode = 10176
	CodeUnsupportedInBatch  jetstream.ErrorCode = 10177
	CodeBatchTooLarge       jetstream.ErrorCode = 10199
)

// ErrorCode returns the code of an error that JetStream answered with. It returns 0
// for any other error, such as a timeout, and for nil.
func ErrorCode(err error) jetstream.ErrorCode {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiErr.ErrorCode
	}
	return 0
}

// IsQuotaError reports whether a request failed because a server or an account has
// reached a storage limit.
func IsQuotaError(err error) bool {
	switch ErrorCode(err) {
	case CodeAccountFull, CodeServerFull, CodeStorageFull, CodeStreamTooLarge:
		return true
	case CodeNoPeers:
		// A cluster uses this code whenever it cannot place a stream. Only the text
		// says why.
		return strings.Contains(err.Error(), "insufficient storage")
	}
	return false
}
