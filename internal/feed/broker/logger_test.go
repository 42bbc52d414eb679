package broker

import (
	"errors"
	"io/fs"
	"log/slog"
	"syscall"
	"testing"
)

func TestOnlyAFaultOfTheDiskRestartsTheBroker(t *testing.T) {
	const ofStream = "JetStream stream '$G > EVENTS' critical write error: %v"
	for _, c := range []struct {
		format  string
		cause   error
		restart bool
	}{
		{ofStream, errors.New("last msgid mismatch: \"a\" vs \"b\""), false},
		{ofStream, &fs.PathError{Op: "write", Path: "1.blk", Err: syscall.ENOSPC}, true},
		{"Filestore [EVENTS] Critical write error: %v", syscall.EIO, true},
		{"RAFT [a - b] Critical write error: %v", syscall.EROFS, true},
		{"Error accepting a client: %v", syscall.EMFILE, false},
	} {
		log := &serverLogger{Logger: slog.New(slog.DiscardHandler)}
		log.Errorf(c.format, c.cause)
		if log.diskFailed.Load() != c.restart {
			t.Errorf("%q with %q: a restart is wanted: %t", c.format, c.cause, log.diskFailed.Load())
		}
	}
}
