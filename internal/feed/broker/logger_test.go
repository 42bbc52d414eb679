package broker

import (
	"errors"
	"io/fs"
	"log/slog"
	"syscall"
	"testing"
)

func TestOnlyAFaultOfTheDiskRestartsTheBroker(t *testing.T) {
	const streamError = "JetStream stream '$G > EVENTS' critical write error: %v"
	for _, test := range []struct {
		format  string
		cause   error
		restart bool
	}{
		{streamError, errors.New("last msgid mismatch: \"a\" vs \"b\""), false},
		{streamError, &fs.PathError{Op: "write", Path: "1.blk", Err: syscall.ENOSPC}, true},
		{"Filestore [EVENTS] Critical write error: %v", syscall.EIO, true},
		{"RAFT [a - b] Critical write error: %v", syscall.EROFS, true},
		{"Error accepting a client: %v", syscall.EMFILE, false},
	} {
		log := &serverLogger{Logger: slog.New(slog.DiscardHandler)}
		log.Errorf(test.format, test.cause)
		if log.diskFailed.Load() != test.restart {
			t.Errorf("%q with %q: a restart is wanted: %t", test.format, test.cause, log.diskFailed.Load())
		}
	}
}
