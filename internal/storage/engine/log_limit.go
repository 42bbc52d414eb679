package engine

import "fmt"

// A LogLimitError fails a Write that would have passed the limit of LimitLog.
type LogLimitError struct {
	// Bytes is the least that the Write would have logged.
	Bytes int
}

func (e *LogLimitError) Error() string {
	return fmt.Sprintf("the write would log %d bytes, which is over its limit", e.Bytes)
}

// LimitLog makes this Write fail with a LogLimitError if it is about to log this
// many further bytes. The failure comes before a large value is copied.
func (tx *Tx) LimitLog(bytes int) { tx.logLimit = tx.LoggedBytes() + bytes }

// MayLog reports whether this many further bytes are within the limit, and fails
// the Write if not. A caller can ask before it does the work of making them.
func (tx *Tx) MayLog(bytes int) bool {
	total := tx.LoggedBytes() + bytes
	if tx.logLimit == 0 || total < tx.logLimit {
		return true
	}
	tx.abort(&LogLimitError{Bytes: total})
	return false
}
