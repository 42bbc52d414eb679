package codec

import (
	"errors"
	"fmt"
)

// This file tells data that is damaged from data that a later release wrote. The
// two need different answers: damage is repaired by a COPY, and the other by an upgrade.

// unknownError is content that has a valid form but no meaning in this release.
// By itself it counts as damage, because a flipped bit gives the same bytes.
type unknownError struct{ what string }

func (e unknownError) Error() string { return fmt.Sprintf("%v: an unknown %s", ErrDamaged, e.what) }

func (unknownError) Unwrap() error { return ErrDamaged }

// RequireKnown records a failure unless ok. what names the kind of value that
// this release does not know, such as "operation".
func (r *Reader) RequireKnown(ok bool, what string) {
	if !ok && r.err == nil {
		r.Fail(unknownError{what})
	}
}

// Checksummed converts an error from parsing bytes whose checksum was right. Unknown
// content then cannot be damage, so a later release must have written it. The result wraps
// ErrVersion instead of ErrDamaged. Any other error is returned as it is.
func Checksummed(err error) error {
	if unknown, ok := errors.AsType[unknownError](err); ok {
		return needsLaterRelease("an unknown " + unknown.what)
	}
	return err
}

func needsLaterRelease(what string) error {
	return fmt.Errorf("%s needs a later release: %w", what, ErrVersion)
}

// Version reads a format's version byte, and fails unless it is from 1 to newest.
func (r *Reader) Version(format string, newest byte) byte {
	got := r.Byte()
	if r.err == nil && (got == 0 || got > newest) {
		r.Fail(needsLaterRelease(fmt.Sprintf("%s format %d", format, got)))
	}
	return got
}

// Level checks the format level that a version 2 format carries. It fails unless
// the number is from 2 to highest, since level 1 is always written as version 1.
func (r *Reader) Level(format string, number byte, highest int) {
	r.Require(number >= 2, "a level below 2 in format 2")
	if r.err == nil && int(number) > highest {
		r.Fail(needsLaterRelease(fmt.Sprintf("a %s of level %d", format, number)))
	}
}
