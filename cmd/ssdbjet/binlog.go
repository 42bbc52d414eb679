package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

func binlogCommand() *cli.Command {
	return &cli.Command{
		Name:      "binlog",
		Usage:     "print the commits that a feed holds, for people to read",
		ArgsUsage: "FEED",
		Flags: append(feedFlags(),
			&cli.BoolFlag{Name: "follow", Usage: "go on printing new commits"},
			&cli.IntFlag{Name: "width", Value: 64, Usage: "show `N` bytes of each value, or all with 0"},
		),
		Action: func(c *cli.Context) error {
			address, err := feedArgument(c)
			if err != nil {
				return err
			}
			conn, err := transport.Dial(address, "binlog", nil)
			if err != nil {
				return err
			}
			defer conn.Close()
			printer := &commitPrinter{out: bufio.NewWriter(c.App.Writer), width: c.Int("width")}
			err = printFeed(c.Context, conn, printer, c.Bool("follow"))
			if c.Context.Err() != nil {
				return nil
			}
			return err
		},
	}
}

// printFeed prints every commit in the feed's stream. With follow it then waits
// for new ones, until ctx ends.
func printFeed(ctx context.Context, conn *transport.Conn, printer *commitPrinter, follow bool) error {
	stream, err := conn.OpenStream(ctx)
	if err != nil {
		return err
	}
	tail, _, err := stream.Tail(ctx)
	if err != nil {
		return err
	}
	isEmpty := stream.First > stream.Last
	if isEmpty && !follow {
		return nil
	}
	reader, err := stream.Read(ctx, stream.First)
	if err != nil {
		return err
	}
	defer reader.Close()

	for seq := stream.First - 1; follow || seq < stream.Last; {
		// The messages after the last complete commit are damaged, or are parts of a
		// commit that may never be finished. So the wait for them has a limit.
		readCtx := ctx
		cancel := context.CancelFunc(func() {})
		if !follow && seq+1 >= tail.Next {
			readCtx, cancel = context.WithTimeout(ctx, time.Second)
		}
		var group wire.CommitGroup
		group, seq, err = reader.Next(readCtx)
		waitEnded := readCtx.Err() != nil
		cancel()

		switch {
		case err == nil:
			printer.printGroup(group, seq)
		case errors.Is(err, codec.ErrDamaged):
			fmt.Fprintf(printer.out, "DAMAGED %v\n", err)
		case errors.Is(err, transport.ErrSkipped):
			// The gap is printed with the next group of commits.
		case waitEnded:
			return nil
		default:
			return err
		}
		if err := printer.out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// commitPrinter prints commits as text. It remembers where the last ones ended, so
// that it can point out a gap or a change of dataset.
type commitPrinter struct {
	out      *bufio.Writer
	width    int // The most bytes of a value to show, or 0 for all.
	dataset  binlog.DatasetID
	position binlog.Position
}

func (p *commitPrinter) printGroup(group wire.CommitGroup, streamSeq uint64) {
	if group.Dataset != p.dataset {
		fmt.Fprintf(p.out, "dataset %v\n", group.Dataset)
	} else if group.Prev != p.position {
		fmt.Fprintf(p.out, "GAP from %v to %v\n", p.position, group.Prev)
	}
	p.dataset = group.Dataset
	p.position = group.End

	for _, commit := range group.Commits {
		kind := "commit"
		if commit.End == commit.Prev {
			kind = "mark" // The commit has no changes, and does not move the position.
		} else if commit.End.Epoch != commit.Prev.Epoch {
			kind = "epoch"
		}
		when := time.Unix(0, commit.Time).UTC().Format("2006-01-02T15:04:05.000Z")
		fmt.Fprintf(p.out, "%s %v  %s  node %v  message %d\n", kind, commit.End, when, commit.Node, streamSeq)
		for _, change := range commit.Changes {
			printChange(p.out, change, p.width)
		}
	}
}

func printChange(out io.Writer, c binlog.Change, width int) {
	fmt.Fprintf(out, "  %d %s %v", c.Seq, c.Op, c.Row.Key)
	if c.Row.Exists() {
		value := c.Row.Visible()
		shown := len(value)
		if width > 0 {
			shown = min(shown, width)
		}
		fmt.Fprintf(out, " = %q", value[:shown])
		if shown < len(value) {
			fmt.Fprintf(out, "... (%d bytes)", len(value))
		}
	}
	if c.Row.Deadline != 0 {
		fmt.Fprintf(out, " expires %s", time.UnixMilli(c.Row.Deadline).UTC().Format(time.RFC3339Nano))
	}
	if c.Origin != 0 {
		fmt.Fprintf(out, " from node %v", c.Origin)
	}
	fmt.Fprintln(out)
}
