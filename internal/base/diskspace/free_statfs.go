//go:build linux || darwin || freebsd

package diskspace

import "syscall"

// Free returns the bytes that can still be written under dir, if that is known.
func Free(dir string) (bytes uint64, ok bool) {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(dir, &fs); err != nil || fs.Blocks == 0 {
		return 0, false
	}
	return uint64(max(fs.Bavail, 0)) * uint64(fs.Bsize), true //nolint:unconvert // the types differ between systems
}
