package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:        "verify",
		Usage:       "compare a replica, mirror or sidecar with its source, while both take writes",
		Description: "The exit status is 0 only if they are equal.",
		Before:      requireNoArguments,
		Flags: nodeFlags(
			&cli.BoolFlag{Name: "repair", Usage: "repair the rows that differ, and verify again"},
			&cli.BoolFlag{Name: "local", Usage: "only check the node's rows against its own sizes and indexes; for a master"},
		),
		Action: runVerify,
	}
}

func runVerify(c *cli.Context) error {
	request := []string{"verify"}
	for _, option := range []string{"repair", "local"} {
		if c.Bool(option) {
			request = append(request, option)
		}
	}
	progress := newProgressBar()
	answer, err := askNode(c, 0, progress.showPacket, request...)
	progress.clear()
	if err != nil {
		return err
	}
	var verdict daemon.Verdict
	if err := json.Unmarshal([]byte(answer), &verdict); err != nil {
		return fmt.Errorf("cannot read the node's answer: %w", err)
	}
	if c.Bool("json") {
		_, err = fmt.Fprintln(c.App.Writer, answer)
	} else {
		err = printVerdict(c.App.Writer, verdict)
	}
	switch {
	case err != nil || verdict.Equal:
		return err
	case c.Bool("repair"):
		return errors.New("differences are left that this node cannot repair by itself: see docs/concepts/verify.md")
	case c.Bool("local"):
		return errors.New("there are differences: run verify again with --repair")
	}
	return errors.New("there are differences: if `verify --local` passes on the source, run verify here again with --repair")
}

func printVerdict(out io.Writer, v daemon.Verdict) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, d := range v.Differences {
		fmt.Fprintf(w, "%s\t%s\t%s\n", printable(d.How), printable(d.Row), printable(d.Source))
	}
	if more := v.Found - int64(len(v.Differences)); more > 0 {
		fmt.Fprintf(w, "and %s more\n", humanize.Comma(more))
	}
	fmt.Fprintln(w, verdictLine(v))
	if v.Equal && v.Found > 0 {
		fmt.Fprintln(w, "whatever has copied from this node may still hold the wrong rows: verify or resync it too")
	}
	return w.Flush()
}

// verdictLine sums up a run of verify in one line.
func verdictLine(v daemon.Verdict) string {
	if v.Error != "" && v.Left > 0 {
		return fmt.Sprintf("not finished; NOT EQUAL, differences: %d", v.Left)
	} else if v.Error != "" {
		return "not finished"
	}
	outcome := "equal"
	if !v.Equal {
		outcome = fmt.Sprintf("NOT EQUAL, differences: %d", v.Left)
	} else if v.Found > 0 {
		outcome = fmt.Sprintf("equal, repaired: %d", v.Found)
	}
	return fmt.Sprintf("%s (%s rows in %v)", outcome, humanize.Comma(v.Rows), seconds(v.Seconds).Round(time.Millisecond))
}
