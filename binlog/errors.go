package binlog

import "github.com/ssdbjet/ssdbjet/internal/base/codec"

// Every error of a function that reads bytes wraps one of these.
var (
	// ErrDamaged marks bytes that their format does not allow.
	ErrDamaged = codec.ErrDamaged
	// ErrVersion marks bytes that a later release has written.
	ErrVersion = codec.ErrVersion
)
