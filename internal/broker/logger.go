package broker

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// logger passes the server's warnings on, and hands a failure to start to Start.
type logger struct {
	*slog.Logger
	fatal   chan string
	started atomic.Bool
	// stuck says that a stream, consumer or Raft log has failed to write, and
	// takes no more. The server has no other way to tell of all three.
	stuck atomic.Bool
}

func (l *logger) Noticef(format string, v ...any) { l.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Warnf(format string, v ...any)   { l.Warn(fmt.Sprintf(format, v...)) }
func (l *logger) Debugf(string, ...any)           {}
func (l *logger) Tracef(string, ...any)           {}

func (l *logger) Errorf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	if strings.Contains(strings.ToLower(text), "critical write error") {
		l.stuck.Store(true)
	}
	l.Error(text)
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
