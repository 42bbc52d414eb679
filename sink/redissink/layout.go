package redissink

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// layout says how the feed's rows map to Redis keys. It comes from the URL's options.
type layout struct {
	// prefix goes before every key.
	prefix string
	// metadataPrefix begins the keys in which the Target keeps its own state. It
	// includes prefix.
	metadataPrefix string
	// typed puts the row type into each key, so that one name can have several types.
	typed bool
	// roundScores accepts scores that Redis cannot hold exactly.
	roundScores bool
}

// String describes the options that affect the stored data. Redis stores this text, and
// a difference from it causes a new COPY, so its form must not change.
func (l layout) String() string {
	return fmt.Sprintf("typed=%t round_scores=%t", l.typed, l.roundScores)
}

// stateKey returns the key of the hash that holds the Target's storedState.
func (l layout) stateKey() string { return l.metadataPrefix + "state" }

// locate returns the Redis key that holds a row. For a row in a container it also
// returns the row's field within that key: a hash field, a member, or an item's id.
func (l layout) locate(row binlog.Key) (key string, field []byte) {
	name := row.Field()
	if rowtype.Of(row.Type()).IsContainer() {
		name = row.Name()
		field = row.Field()
	}
	if l.typed {
		return l.prefix + row.Type().String() + ":" + string(name), field
	}
	return l.prefix + string(name), field
}
