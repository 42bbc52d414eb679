//go:build !unix

package openfiles

// Limit returns how many files the process may have open.
func Limit() int { return unlimited }
