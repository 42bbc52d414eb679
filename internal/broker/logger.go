package broker

import (
	"fmt"
	"log/slog"
	"sync/atomic"
)

// logger passes the server's warnings on, and hands a failure to start to Start.
type logger struct {
	*slog.Logger
	fatal   chan string
	started atomic.Bool
}

func (l *logger) Noticef(format string, v ...any) { l.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Warnf(format string, v ...any)   { l.Warn(fmt.Sprintf(format, v...)) }
func (l *logger) Errorf(format string, v ...any)  { l.Error(fmt.Sprintf(format, v...)) }
func (l *logger) Debugf(string, ...any)           {}
func (l *logger) Tracef(string, ...any)           {}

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
