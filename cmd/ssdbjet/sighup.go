package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/urfave/cli/v2"
)

var errHangup = errors.New("stopped by SIGHUP")

// isService reports whether a command is one that runs unattended, and so
// outlives the terminal that it was started from.
func isService(command *cli.Command) bool {
	return command.Name == "serve" || command.Name == "sink"
}

// runWithSIGHUP runs a command's action, and handles SIGHUP meanwhile. A service
// logs the signal and keeps running. Any other command shuts down cleanly and then
// fails, because a supervisor would take exit status 0 to mean that the work is done.
func runWithSIGHUP(c *cli.Context, log *slog.Logger, action cli.ActionFunc) error {
	if signal.Ignored(syscall.SIGHUP) { // This is the case under nohup.
		return action(c)
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, stop := context.WithCancelCause(c.Context)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
			}
			if isService(c.Command) {
				log.Warn("SIGHUP is ignored: restart the process to change its settings, or stop it with SIGTERM")
			} else {
				stop(errHangup)
			}
		}
	})
	c.Context = ctx
	err := action(c)
	stop(nil)
	watcher.Wait()
	if err == nil && errors.Is(context.Cause(ctx), errHangup) {
		return errHangup
	}
	return err
}
