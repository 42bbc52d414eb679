package main

import (
	"bufio"
	"cmp"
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
			err = printFeed(c.Context, conn, &commitPrinter{out: bufio.NewWriter(c.App.Writer), width: c.Int("width")}, c.Bool("follow"))
			if c.Context.Err() != nil {
				return nil
			}
			return err
		},
	}
}

func printFeed(ctx context.Context, conn *transport.Conn, d *commitPrinter, follow bool) error {
	stream, err := conn.OpenStream(ctx)
	if err != nil {
		return err
	}
	tail, _, err := stream.Tail(ctx)
	if err != nil || !follow && stream.First > stream.Last {
		return err
	}
	reader, err := stream.Read(ctx, stream.First)
	if err != nil {
		return err
	}
	defer reader.Close()
	for seq := stream.First - 1; follow || seq < stream.Last; {
		// Behind the tail there is only damage, or parts of an unfinished commit.
		wait := ctx
		cancel := context.CancelFunc(func() {})
		if !follow && seq+1 >= tail.Next {
			wait, cancel = context.WithTimeout(ctx, time.Second)
		}
		var run wire.CommitGroup
		run, seq, err = reader.Next(wait)
		over := wait.Err() != nil
		switch cancel(); {
		case err == nil:
			d.printGroup(run, seq)
		case errors.Is(err, codec.ErrDamaged):
			fmt.Fprintf(d.out, "DAMAGED %v\n", err)
		case errors.Is(err, transport.ErrSkipped): // the next run shows the gap
		case over:
			return nil
		default:
			return err
		}
		if err := d.out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

type commitPrinter struct {
	out     *bufio.Writer
	width   int
	dataset binlog.DatasetID
	at      binlog.Position
}

func (d *commitPrinter) printGroup(run wire.CommitGroup, seq uint64) {
	if run.Dataset != d.dataset {
		fmt.Fprintf(d.out, "dataset %v\n", run.Dataset)
	} else if run.Prev != d.at {
		fmt.Fprintf(d.out, "GAP from %v to %v\n", d.at, run.Prev)
	}
	d.dataset = run.Dataset
	d.at = run.End
	for _, c := range run.Commits {
		kind := "commit"
		if c.End == c.Prev {
			kind = "mark"
		} else if c.End.Epoch != c.Prev.Epoch {
			kind = "epoch"
		}
		fmt.Fprintf(d.out, "%s %v  %s  node %v  message %d\n", kind, c.End, time.Unix(0, c.Time).UTC().Format("2006-01-02T15:04:05.000Z"), c.Node, seq)
		for _, change := range c.Changes {
			printChange(d.out, change, d.width)
		}
	}
}

func printChange(out io.Writer, c binlog.Change, width int) {
	fmt.Fprintf(out, "  %d %s %v", c.Seq, c.Op, c.Row.Key)
	if value := c.Row.Visible(); c.Row.Exists() {
		shown := min(len(value), cmp.Or(max(width, 0), len(value)))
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
