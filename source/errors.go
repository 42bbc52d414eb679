package source

import "errors"

// ErrTrimmed is the error that Log.Read must return when the log lacks the position.
var ErrTrimmed = errors.New("the log does not reach back to that position")

// ErrGap says that a commit is in the store, and that the stream has gone on
// without it. Sinks get its rows by COPY.
var ErrGap = errors.New("the commit was too large for the stream, or left the log before it was published")

// errStopped is the error of a call that waits for a source whose Run has ended.
var errStopped = errors.New("the source has stopped")

// FencedError says that the feed has another writer, and that the store has
// stopped taking writes.
type FencedError struct {
	// Reason says who has the feed, or why this source gave it up.
	Reason string
}

// Error returns the reason, after the word "fenced".
func (e *FencedError) Error() string { return "fenced: " + e.Reason }

// refusedError says why the source leaves a feed alone. Unlike a FencedError it does
// not end Run: the source keeps looking, in case an operator changes something.
type refusedError struct{ error }

// leadError is a failure of the store to lead.
type leadError struct{ error }

// isFatal reports whether err ends Run.
func isFatal(err error) bool {
	var fenced *FencedError
	return errors.As(err, &fenced) || errors.As(err, &leadError{})
}
