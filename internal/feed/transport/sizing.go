package transport

import (
	"fmt"
	"maps"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"
)

// This file decides how large a feed's stream is, and records that decision in the
// stream's settings. The record lets a source tell its own choice, which it may
// change, from an operator's, which it must leave alone.

const (
	defaultRetention = 1 << 30
	// MinStreamSize is the smallest size that ssdbjet chooses for a stream.
	MinStreamSize = 1 << 20
	// quotaHeadroom is how much of a quota a full stream must leave free. NATS counts
	// a new message against the quota before it drops the oldest one, so a stream
	// that is as large as the quota stops taking messages once it is full.
	quotaHeadroom = 1 << 20
)

// sizing is the size that a source has given its stream, and the reason for it.
type sizing struct {
	size int64
	// requested is the retention that the source was configured with. It is larger
	// than size if a quota had no room for it.
	requested int64
	// lowered says that quotaHeadroom has been subtracted from size. That is done
	// only once.
	lowered bool
}

// next returns the sizing that follows s for a source that now requests the given
// size. stuckAtQuota says that the stream ran into a quota when it had about reached
// its own size limit.
func (s sizing) next(requested int64, stuckAtQuota bool) sizing {
	canLower := !s.lowered && s.size-quotaHeadroom >= MinStreamSize
	switch {
	case stuckAtQuota && canLower:
		return sizing{size: s.size - quotaHeadroom, requested: s.requested, lowered: true}
	case requested != s.requested:
		return sizing{size: requested, requested: requested}
	}
	return s
}

// The sizing is recorded in the stream's description, because NATS 2.9 does not store
// metadata. The size alone also goes into the metadata, because that is the only
// record that release 1 reads and writes.
const (
	descriptionFormat    = "ssdbjet feed %s (size %d, retention %d, lowered %t)"
	retentionMetadataKey = "ssdbjet.retention"
)

// applyTo returns a copy of config that has this size, and records this sizing.
func (s sizing) applyTo(config jetstream.StreamConfig, feed string) jetstream.StreamConfig {
	metadata := map[string]string{}
	maps.Copy(metadata, config.Metadata)
	metadata[retentionMetadataKey] = strconv.FormatInt(s.size, 10)

	config.Metadata = metadata
	config.MaxBytes = s.size
	config.Description = fmt.Sprintf(descriptionFormat, feed, s.size, s.requested, s.lowered)
	return config
}

// sizingOf returns the sizing that a stream records. sizedBySource is false if no
// record matches the stream's actual size, which means that an operator set it.
func sizingOf(config jetstream.StreamConfig, feed string) (recorded sizing, sizedBySource bool) {
	var name string
	_, err := fmt.Sscanf(config.Description, descriptionFormat,
		&name, &recorded.size, &recorded.requested, &recorded.lowered)
	if err == nil && name == feed && recorded.size == config.MaxBytes {
		return recorded, true
	}

	sizedByRelease1 := config.Metadata[retentionMetadataKey] == strconv.FormatInt(config.MaxBytes, 10)
	return sizing{size: config.MaxBytes, requested: config.MaxBytes}, sizedByRelease1
}

// HalveUntilItFits calls create with size, and again with half the size for as long
// as it fails with a quota error, down to MinStreamSize. It returns the last error.
// Trying is the only way, because a client cannot ask how much room a server has.
func HalveUntilItFits(size int64, create func(size int64) error) error {
	for {
		err := create(size)
		size /= 2
		if !IsQuotaError(err) || size < MinStreamSize {
			return err
		}
	}
}

// FormatSize formats a number of bytes for a message, as in "1.0 GiB".
func FormatSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
