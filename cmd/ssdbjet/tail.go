package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/sink/jsonlsink"
)

func tailCommand() *cli.Command {
	return &cli.Command{
		Name:      "tail",
		Usage:     "print a feed's data, and then its changes, as JSON lines",
		ArgsUsage: "FEED",
		Flags: consumerFlags(
			&cli.StringFlag{Name: "from", Value: "copy", Usage: "`WHERE` to begin without a checkpoint: copy (the existing data) or now"},
			&cli.StringFlag{Name: "checkpoint", Usage: "keep the place in `FILE`, and go on from it"},
			&cli.StringSliceFlag{Name: "type", Usage: "print only these `TYPES`, with commas: kv, hash, zset, queue"},
			&cli.StringFlag{Name: "match", Usage: "print only plain keys and containers whose name matches `GLOB`"},
		),
		Action: tail,
	}
}

func tail(c *cli.Context) error {
	address, err := feedArgument(c)
	if err != nil {
		return err
	}
	types, err := parseTypes(c.StringSlice("type"))
	if err != nil {
		return err
	}
	from := c.String("from")
	file := c.String("checkpoint")
	if from != "copy" && from != "now" {
		return fmt.Errorf("--from is copy or now, not %q: to go on from an earlier run, use --checkpoint", from)
	} else if from == "now" && c.Bool("resync") {
		return errors.New("--resync copies the existing data, and --from now skips it: give one or the other")
	}
	if file != "" {
		if file, err = filepath.Abs(file); err != nil {
			return err
		}
		// Two tails would each cut off lines that the other has yet to write.
		lock, err := os.OpenFile(file+".lock", os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return fmt.Errorf("cannot lock the checkpoint: %w: its folder must exist and take new files", err)
		}
		defer lock.Close()
		if lockedByOther(lock) {
			return fmt.Errorf("another tail is using %s: wait until it has ended, or give this one a --checkpoint of its own", file)
		}
	}

	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := context.WithCancelCause(c.Context)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop(nil)
	watcher.Go(func() {
		for transport.Sleep(ctx, 200*time.Millisecond) {
			if isBrokenPipe(os.Stdout) {
				stop(syscall.EPIPE)
			}
		}
	})
	lines := jsonlsink.New(jsonlsink.Config{Feed: address.Name, Output: os.Stdout, CheckpointFile: file, Types: types, Match: c.String("match")})
	err = consumer{feed: address, checkpointLocation: file, config: sink.Config{Kind: "tail", FromNow: from == "now", Target: failFastTarget{lines, stop}}}.run(ctx, c)
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// failFastTarget is a target whose first failure ends the command.
type failFastTarget struct {
	sink.Target
	stop context.CancelCauseFunc
}

func (t failFastTarget) Apply(ctx context.Context, b binlog.Batch) error {
	err := t.Target.Apply(ctx, b)
	if err != nil {
		t.stop(err)
	}
	return err
}

func parseTypes(lists []string) (types []binlog.Type, err error) {
	all := []binlog.Type{binlog.KV, binlog.Hash, binlog.ZSet, binlog.Queue}
	for _, list := range lists {
		for name := range strings.SplitSeq(list, ",") {
			i := slices.IndexFunc(all, func(t binlog.Type) bool { return t.String() == strings.TrimSpace(name) })
			if i < 0 {
				return nil, fmt.Errorf("--type is kv, hash, zset or queue, not %q", name)
			}
			types = append(types, all[i])
		}
	}
	return types, nil
}
