package binlog

import "github.com/ssdbjet/ssdbjet/internal/base/codec"

// Every error from a function that decodes bytes wraps one of these.
var (
	// ErrDamaged is for bytes that their format does not allow.
	ErrDamaged = codec.ErrDamaged
	// ErrVersion is for bytes that a later release has written, and this one cannot read.
	ErrVersion = codec.ErrVersion
)
