package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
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
			&cli.StringFlag{Name: "checkpoint", Usage: "save the position in `FILE`, and resume from it"},
			&cli.StringSliceFlag{Name: "type", Usage: "print only these `TYPES`, with commas: " + typeNames("")},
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
		lock, err := lockCheckpoint(file)
		if err != nil {
			return err
		}
		defer lock.Close()
	}

	// In `ssdbjet tail main | head`, the reader of the output leaves early. That is a
	// normal end, and it is noticed even while there is nothing to print.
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

	lines := jsonlsink.New(jsonlsink.Config{
		Feed:           address.Name,
		Output:         os.Stdout,
		CheckpointFile: file,
		Types:          types,
		Match:          c.String("match"),
	})
	follower := consumer{
		feed:               address,
		checkpointLocation: file,
		config:             sink.Config{Kind: "tail", FromNow: from == "now", Target: failFastTarget{Target: lines, stop: stop}},
	}
	err = follower.run(ctx, c)
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// lockCheckpoint keeps other tails from using a checkpoint file until the result is
// closed. Two tails with one checkpoint would each truncate the other's output.
func lockCheckpoint(path string) (*os.File, error) {
	lock, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the checkpoint: %w: its folder must exist and take new files", err)
	}
	if lockedByOther(lock) {
		lock.Close()
		return nil, fmt.Errorf("another tail is using %s: wait until it has ended, or give this one a --checkpoint of its own", path)
	}
	return lock, nil
}

// failFastTarget ends the command at its target's first failure. A sink would
// otherwise retry, which cannot help once the standard output has failed.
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

// parseTypes reads the values of --type, each of which is a list with commas.
func parseTypes(lists []string) ([]binlog.Type, error) {
	var types []binlog.Type
	for _, list := range lists {
		for name := range strings.SplitSeq(list, ",") {
			t, ok := rowtype.ByName[binlog.Type](strings.TrimSpace(name))
			if !ok {
				return nil, fmt.Errorf("--type is %s, not %q", typeNames(""), name)
			}
			types = append(types, t)
		}
	}
	return types, nil
}

// typeNames lists the row types for a message, as in "kv, hash, zset or queue".
// It puts suffix after each name.
func typeNames(suffix string) string {
	var names []string
	for _, t := range rowtype.All[binlog.Type]() {
		names = append(names, t.String()+suffix)
	}
	return english.WordSeries(names, "or")
}
