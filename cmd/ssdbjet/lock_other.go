//go:build !unix

package main

import "os"

// lockedByOther always reports false, because this system has no flock.
func lockedByOther(*os.File) bool { return false }
