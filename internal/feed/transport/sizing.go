package transport

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	defaultRetention = 1 << 30
	// headroom is what a full stream must leave of a quota. NATS counts a new
	// message against the quota before it drops the oldest.
	headroom = 1 << 20
)

// sizing is the size that a source has given its stream, and why.
type sizing struct {
	size int64
	// asked is the retention that the size stands for. It is larger where a quota
	// had no room for it.
	asked int64
	// lowered says that the size has been lowered by the headroom.
	lowered bool
}

// next returns the sizing for a source that asks for a size. full says that the
// stream, although at its own limit, has met a quota.
func (s sizing) next(asked int64, full bool) sizing {
	switch {
	case full && !s.lowered && s.size-headroom >= minBytes:
		return sizing{size: s.size - headroom, asked: s.asked, lowered: true}
	case asked != s.asked:
		return sizing{size: asked, asked: asked}
	}
	return s
}

// A stream records its sizing in its description, because NATS 2.9 keeps no
// metadata. Release 1 reads and writes only the size, under setRetention.
const (
	description  = "ssdbjet feed %s (size %d, retention %d, lowered %t)"
	setRetention = "ssdbjet.retention"
)

// applyTo returns config with this sizing.
func (s sizing) applyTo(config jetstream.StreamConfig, feed string) jetstream.StreamConfig {
	metadata := map[string]string{}
	maps.Copy(metadata, config.Metadata)
	metadata[setRetention] = strconv.FormatInt(s.size, 10)
	config.Metadata = metadata
	config.MaxBytes = s.size
	config.Description = fmt.Sprintf(description, feed, s.size, s.asked, s.lowered)
	return config
}

// sizingOf returns the sizing that a stream records, and false if its size was
// set by an operator.
func sizingOf(config jetstream.StreamConfig, feed string) (sizing, bool) {
	var s sizing
	var name string
	_, err := fmt.Sscanf(config.Description, description, &name, &s.size, &s.asked, &s.lowered)
	if err == nil && name == feed && s.size == config.MaxBytes {
		return s, true
	}
	ours := config.Metadata[setRetention] == strconv.FormatInt(config.MaxBytes, 10)
	return sizing{size: config.MaxBytes, asked: config.MaxBytes}, ours
}

// These are error codes of JetStream that its client library has no names for.
const (
	codeAccountResources = 10002
	codeNoPeers          = 10005
	codeServerResources  = 10023
	codeStorageResources = 10047
	codeMessageTooLarge  = 10054
	codeStoreFailed      = 10077
	codeStreamTooLarge   = 10122
)

// ErrorCode returns the code of an error that JetStream answered with, or else 0.
func ErrorCode(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// IsQuotaError reports whether an error comes from a quota of a server or account.
func IsQuotaError(err error) bool {
	switch ErrorCode(err) {
	case codeAccountResources, codeServerResources, codeStorageResources, codeStreamTooLarge:
		return true
	case codeNoPeers:
		return strings.Contains(err.Error(), "insufficient storage")
	}
	return false
}

func inBytes(size int64) string { return humanize.IBytes(uint64(size)) }
