package engine

import "fmt"

// This file lets a caller limit how much one Write adds to the commit. The limit is
// checked before each change, so a write that is too large fails before it has used the
// memory for a copy of its values.

// A LogLimitError is the failure of a Write that would have passed the limit of LimitLog.
type LogLimitError struct {
	// Bytes is a lower bound on what the Write would have logged.
	Bytes int
}

func (e *LogLimitError) Error() string {
	return fmt.Sprintf("the write would log %d bytes, which is over its limit", e.Bytes)
}

// LoggedBytes returns how many bytes this Write has added to the commit so far.
func (tx *Tx) LoggedBytes() int { return len(tx.changes) - tx.jobStart }

// LimitLog makes this Write fail with a LogLimitError when it is about to log this many
// further bytes or more.
func (tx *Tx) LimitLog(bytes int) { tx.logLimit = tx.LoggedBytes() + bytes }

// MayLog reports whether this many further bytes are within the limit, and fails the
// Write if they are not. A caller can ask before it does the work of producing them.
func (tx *Tx) MayLog(bytes int) bool {
	total := tx.LoggedBytes() + bytes
	if tx.logLimit == 0 || total < tx.logLimit {
		return true
	}
	tx.abort(&LogLimitError{Bytes: total})
	return false
}
