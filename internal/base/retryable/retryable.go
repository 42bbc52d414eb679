// Package retryable tells the errors that waiting can mend, such as those of a
// server that is down or starting, from mistakes that need a person.
package retryable

import "errors"

type retryableError struct{ error }

func (m retryableError) Unwrap() error { return m.error }

// Mark returns err with the same text, as an error that waiting can mend.
func Mark(err error) error { return retryableError{err} }

// Is reports whether err, or an error that it wraps, came from Mark.
func Is(err error) bool { return errors.As(err, &retryableError{}) }
