package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/sink"
)

const (
	progressEvery = 5 * time.Second
	// stopGrace is how long a stopping consumer waits for a target that is stuck.
	stopGrace = 2 * time.Second
)

// errDone ends a consumer that has nothing left to do.
var errDone = errors.New("done")

// consumerFlags returns a command's own flags, followed by those that the commands
// tail and sink share.
func consumerFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, feedFlags(), logFlags(), []cli.Flag{
		&cli.BoolFlag{Name: "until-synced", Usage: "exit once every write that the master had when this command started has arrived"},
		&cli.DurationFlag{Name: "timeout", Value: 10 * time.Second, Usage: "with --until-synced, fail after this long in the state DISCONNECTED or OUT_OF_SYNC, or without reaching the target"},
		&cli.BoolFlag{Name: "resync", Usage: "begin with a new COPY, whatever the checkpoint says"},
		&cli.BoolFlag{Name: "replace", Usage: "if the feed holds another dataset than the checkpoint's, copy that one"},
		&cli.StringFlag{Name: "name", Usage: "the `NAME` to show in the master's status (default: the host's)"},
	})
}

// consumer runs a sink.Sink for the commands tail and sink, which differ only in
// their targets.
type consumer struct {
	feed   transport.Address
	config sink.Config
	// checkpointLocation names where the checkpoint is kept, or is empty. The sink's
	// ID is made from it, so that a restarted consumer replaces its earlier entry in
	// the master's status.
	checkpointLocation string
}

// run follows the feed until ctx ends, the sink fails, or --until-synced is
// satisfied. A signal is a normal end, unless --until-synced was still waiting.
func (co consumer) run(ctx context.Context, c *cli.Context) error {
	log, err := newLogger(c)
	if err != nil {
		return err
	}
	s, err := sink.New(co.sinkConfig(c, log))
	if err != nil {
		return err
	}
	untilSynced := c.Bool("until-synced")
	if c.IsSet("timeout") && !untilSynced {
		log.Warn("--timeout is ignored without --until-synced")
	}
	if c.Bool("resync") {
		s.Resync(sink.ResyncOptions{})
	}

	ctx, stop := context.WithCancelCause(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	watchers.Go(func() { logProgress(ctx, s, log) })
	if untilSynced {
		watchers.Go(func() { stop(failWhenStuck(ctx, s, c.Duration("timeout"))) })
		watchers.Go(func() {
			if s.Catchup(ctx) == nil {
				stop(errDone)
			}
		})
	}
	sinkEnded := make(chan struct{})
	go func() {
		defer close(sinkEnded)
		stop(s.Run(ctx))
	}()

	<-ctx.Done()
	cause := context.Cause(ctx)
	waitForSink(c.Context, sinkEnded, errors.Is(cause, errDone))

	signalled := c.Context.Err() != nil
	switch {
	case signalled && untilSynced:
		return errors.New("stopped before the copy was complete")
	case signalled, errors.Is(cause, errDone):
		return nil
	}
	return cause
}

// sinkConfig adds the settings of consumerFlags to the command's own.
func (co consumer) sinkConfig(c *cli.Context, log *slog.Logger) sink.Config {
	host, _ := os.Hostname() // A consumer can do without a name.
	config := co.config
	config.Feed = co.feed.URL()
	config.Logger = log
	config.AnyDataset = c.Bool("replace")
	config.Name = cmp.Or(c.String("name"), host)
	config.Level = binlog.MaxLevel()
	if co.checkpointLocation != "" {
		digest := sha256.Sum256([]byte(host + "\n" + co.checkpointLocation))
		config.ID = fmt.Sprintf("%.12x", digest)
	}
	return config
}

// waitForSink waits for a sink that has been told to stop. The sink may be blocked
// in a write to a full pipe, which only the end of the process can interrupt. So
// the wait ends after stopGrace. But if the sink has succeeded, its last output
// must not be lost, and then only a signal ends the wait.
func waitForSink(signals context.Context, sinkEnded <-chan struct{}, succeeded bool) {
	select {
	case <-sinkEnded:
		return
	case <-time.After(stopGrace):
	}
	if succeeded {
		select {
		case <-sinkEnded:
		case <-signals.Done():
		}
	}
}

// logProgress logs how far a COPY is, or how far the sink lags, until ctx ends.
func logProgress(ctx context.Context, s *sink.Sink, log *slog.Logger) {
	for transport.Sleep(ctx, progressEvery) {
		status := s.Status()
		if status.State == sink.Copy {
			log.Info("copying", "rows", status.Copy.Rows, "percent", int(100*status.Copy.Progress), "cursor", status.Copy.Cursor)
		} else if status.LagSeconds >= progressEvery.Seconds() {
			log.Info("behind", "changes", status.LagChanges, "seconds", int(status.LagSeconds))
		}
	}
}

// failWhenStuck returns an error once the sink has been disconnected or out of sync
// for timeout, without its position moving. It returns nil when ctx ends.
func failWhenStuck(ctx context.Context, s *sink.Sink, timeout time.Duration) error {
	lastPosition := s.Status().Position
	lastProgress := time.Now()
	for transport.Sleep(ctx, 100*time.Millisecond) {
		status := s.Status()
		failing := status.State == sink.Disconnected || status.State == sink.OutOfSync
		if !failing || status.Position != lastPosition {
			lastPosition = status.Position
			lastProgress = time.Now()
		} else if time.Since(lastProgress) > timeout {
			return fmt.Errorf("%s for %v: %s", status.State, timeout, status.Reason)
		}
	}
	return nil
}
