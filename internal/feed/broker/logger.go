package broker

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
)

// logger passes the server's warnings on, and hands a failure to start to Start.
type logger struct {
	*slog.Logger
	fatal   chan string
	started atomic.Bool
	// stuck says that a stream, consumer or Raft log has failed to write to
	// the disk, and takes no more. The server has no other way to tell of all three.
	stuck atomic.Bool
}

func (l *logger) Noticef(format string, v ...any) { l.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Warnf(format string, v ...any)   { l.Warn(fmt.Sprintf(format, v...)) }
func (l *logger) Debugf(string, ...any)           {}
func (l *logger) Tracef(string, ...any)           {}

func (l *logger) Errorf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	switch {
	case !strings.Contains(strings.ToLower(text), "critical write error"):
	case strings.HasPrefix(text, "JetStream ") && !blamesDisk(text):
		// A replica that could not apply an entry of its Raft log would fail on it
		// again after a restart, which would also interrupt every other stream.
		text += " (the disk is not at fault, so the broker is not restarted: remove this server from the stream's peers, or delete the stream)"
	default:
		l.stuck.Store(true)
	}
	l.Error(text)
}

// diskErrors are the ways in which a file system refuses a write.
var diskErrors = []error{
	syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.EROFS, syscall.EACCES, syscall.EPERM,
	syscall.EFBIG, syscall.EMFILE, syscall.ENFILE, syscall.ENOENT, io.ErrShortWrite,
}

// blamesDisk goes by the text, because the server does not wrap its errors.
func blamesDisk(text string) bool {
	return slices.ContainsFunc(diskErrors, func(err error) bool { return strings.Contains(text, err.Error()) })
}

func (l *logger) Fatalf(format string, v ...any) {
	if l.started.Load() {
		l.Errorf(format, v...)
		return
	}
	select {
	case l.fatal <- fmt.Sprintf(format, v...):
	default:
	}
}
