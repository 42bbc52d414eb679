//go:build !unix

package main

import "os"

// readerGone cannot tell here: a closed pipe shows at the next write.
func readerGone(*os.File) bool { return false }
