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

// consumerFlags are those that tail and sink share, around a command's own.
func consumerFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, feedFlags(), logFlags(), []cli.Flag{
		&cli.BoolFlag{Name: "until-synced", Usage: "stop once all that the master had at the start has arrived"},
		&cli.DurationFlag{Name: "timeout", Value: 10 * time.Second, Usage: "with --until-synced, fail once DISCONNECTED, OUT_OF_SYNC or without the target for this long"},
		&cli.BoolFlag{Name: "resync", Usage: "begin with a new COPY, whatever the checkpoint says"},
		&cli.BoolFlag{Name: "replace", Usage: "if the feed holds another dataset than the checkpoint's, copy that one"},
		&cli.StringFlag{Name: "name", Usage: "the `NAME` to show in the master's status (default: the host's)"},
	})
}

// consumer is a tail or a sink, as a command runs it.
type consumer struct {
	feed   transport.Address
	config sink.Config
	// checkpointLocation is where the checkpoint is kept, if anywhere. A consumer that comes
	// back to it takes its own line in the master's status again.
	checkpointLocation string
}

// run follows the feed until ctx ends. A cause of its end is run's error, except
// for errDone and for a signal to a consumer that would not end by itself.
func (k consumer) run(ctx context.Context, c *cli.Context) error {
	log, err := newLogger(c)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // a consumer can do without a name
	config := k.config
	config.Feed, config.Logger, config.AnyDataset = k.feed.URL(), log, c.Bool("replace")
	config.Name = cmp.Or(c.String("name"), host)
	if k.checkpointLocation != "" {
		config.ID = fmt.Sprintf("%.12x", sha256.Sum256([]byte(host+"\n"+k.checkpointLocation)))
	}
	config.Level = binlog.MaxLevel()
	s, err := sink.New(config)
	if err != nil {
		return err
	}
	if c.IsSet("timeout") && !c.Bool("until-synced") {
		log.Warn("--timeout is ignored without --until-synced")
	}
	if c.Bool("resync") {
		s.Resync(sink.ResyncOptions{})
	}

	ctx, stop := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { logProgress(ctx, s, log) })
	if c.Bool("until-synced") {
		helpers.Go(func() { stop(failWhenStuck(ctx, s, c.Duration("timeout"))) })
		helpers.Go(func() {
			if s.Catchup(ctx) == nil {
				stop(errDone)
			}
		})
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		stop(s.Run(ctx))
	}()
	<-ctx.Done()
	select {
	case <-ended:
	case <-time.After(stopGrace):
		// Nothing interrupts a write to a full pipe but the end of the process.
		if errors.Is(context.Cause(ctx), errDone) {
			select {
			case <-ended:
			case <-c.Context.Done():
			}
		}
	}
	switch cause := context.Cause(ctx); {
	case c.Context.Err() != nil && c.Bool("until-synced"):
		return errors.New("stopped before the copy was complete")
	case c.Context.Err() != nil, errors.Is(cause, errDone):
		return nil
	default:
		return cause
	}
}

func logProgress(ctx context.Context, s *sink.Sink, log *slog.Logger) {
	for transport.Sleep(ctx, progressEvery) {
		if status := s.Status(); status.State == sink.Copy {
			log.Info("copying", "rows", status.Copy.Rows, "percent", int(100*status.Copy.Progress), "cursor", status.Copy.Cursor)
		} else if status.LagSeconds >= progressEvery.Seconds() {
			log.Info("behind", "changes", status.LagChanges, "seconds", int(status.LagSeconds))
		}
	}
}

// failWhenStuck returns an error once the sink has got nowhere for too long.
func failWhenStuck(ctx context.Context, s *sink.Sink, timeout time.Duration) error {
	last := s.Status()
	since := time.Now()
	for transport.Sleep(ctx, 100*time.Millisecond) {
		status := s.Status()
		troubled := status.State == sink.Disconnected || status.State == sink.OutOfSync
		if !troubled || status.Position != last.Position {
			last, since = status, time.Now()
		} else if time.Since(since) > timeout {
			return fmt.Errorf("%s for %v: %s", status.State, timeout, status.Reason)
		}
	}
	return nil
}
