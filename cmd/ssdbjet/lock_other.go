//go:build !unix

package main

import "os"

// lockedByOther cannot tell here.
func lockedByOther(*os.File) bool { return false }
