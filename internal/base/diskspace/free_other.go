//go:build !(linux || darwin || freebsd)

package diskspace

// Free returns the bytes that can still be written under dir, if that is known.
func Free(string) (bytes uint64, ok bool) { return 0, false }
