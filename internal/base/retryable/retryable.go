// Package retryable flags the errors that may go away by themselves, such as those
// of a server that is down or starting. Other errors, such as a wrong password,
// need an operator.
package retryable

import "errors"

type retryableError struct{ error }

func (m retryableError) Unwrap() error { return m.error }

// Mark returns err with the same text, flagged as worth retrying.
func Mark(err error) error { return retryableError{err} }

// Is reports whether err, or an error that it wraps, came from Mark.
func Is(err error) bool { return errors.As(err, &retryableError{}) }
