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

// serverLogger implements the NATS server's Logger interface on top of slog.
//
// It also watches for two events that the server reports nowhere but in its log: a
// failure to start, and a failure to write to the disk.
type serverLogger struct {
	*slog.Logger
	// startFailure gets the first fatal line that is logged before started is set.
	startFailure chan string
	started      atomic.Bool
	// diskFailed says that a stream, a consumer or a Raft log has failed to write to
	// the disk. It then refuses all further writes until the server is restarted.
	diskFailed atomic.Bool
}

func (l *serverLogger) Tracef(string, ...any)              {}
func (l *serverLogger) Debugf(string, ...any)              {}
func (l *serverLogger) Noticef(format string, args ...any) { l.Debug(fmt.Sprintf(format, args...)) }
func (l *serverLogger) Warnf(format string, args ...any)   { l.Warn(fmt.Sprintf(format, args...)) }

func (l *serverLogger) Errorf(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if strings.Contains(strings.ToLower(line), "critical write error") {
		if strings.HasPrefix(line, "JetStream ") && !mentionsDiskError(line) {
			// A replica of a stream could not apply an entry of its Raft log. After a
			// restart it would fail on the same entry, and the restart would also
			// interrupt every other stream.
			line += " (the disk is not at fault, so the broker is not restarted: " +
				"remove this server from the stream's peers, or delete the stream)"
		} else {
			l.diskFailed.Store(true)
		}
	}
	l.Error(line)
}

func (l *serverLogger) Fatalf(format string, args ...any) {
	if l.started.Load() {
		l.Errorf(format, args...)
		return
	}
	select {
	case l.startFailure <- fmt.Sprintf(format, args...):
	default:
	}
}

// diskErrors are the ways in which a file system refuses a write.
var diskErrors = []error{
	syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.EROFS, syscall.EACCES, syscall.EPERM,
	syscall.EFBIG, syscall.EMFILE, syscall.ENFILE, syscall.ENOENT, io.ErrShortWrite,
}

// mentionsDiskError reports whether a log line contains one of diskErrors. It compares
// text, because the server does not wrap its errors.
func mentionsDiskError(line string) bool {
	return slices.ContainsFunc(diskErrors, func(err error) bool { return strings.Contains(line, err.Error()) })
}
