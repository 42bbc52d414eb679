//go:build !unix

package main

import "os"

// readerGone always reports false on this system. A closed pipe is then noticed
// at the next write.
func readerGone(*os.File) bool { return false }
