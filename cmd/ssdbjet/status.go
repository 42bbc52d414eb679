package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/sink"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:   "status",
		Usage:  "show a node's role, position, sources, sinks and lag",
		Before: requireNoArguments,
		Flags:  nodeFlags(),
		Action: func(c *cli.Context) error {
			answer, err := askNode(c, 10*time.Second, nil, "status")
			if err != nil {
				return err
			}
			if c.Bool("json") {
				_, err := fmt.Fprintln(c.App.Writer, answer)
				return err
			}
			var status daemon.Status
			if err := json.Unmarshal([]byte(answer), &status); err != nil {
				return fmt.Errorf("cannot read the node's status (%w): try --json", err)
			}
			return printStatus(c.App.Writer, status)
		},
	}
}

// printStatus prints a table of labelled lines. A line that has a reason is
// followed by that reason, indented.
func printStatus(out io.Writer, s daemon.Status) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(label, text, reason string) {
		fmt.Fprintf(table, "%s\t%s\n", label, printable(text))
		if reason != "" {
			fmt.Fprintf(table, "\t  %s\n", printable(reason))
		}
	}

	health := "healthy"
	if !s.Healthy {
		health = "NOT HEALTHY"
	}
	uptime := seconds(s.UptimeSeconds).Round(time.Second)
	line("role", fmt.Sprintf("%s at %s, %s", s.Role, s.Address, health), healthReason(s))
	line("node", fmt.Sprintf("%v, ssdbjet %s, up %v", s.Node, s.Version, uptime), "")
	line("position", fmt.Sprintf("%v of dataset %v", s.Position, s.Dataset), "")

	for _, feed := range s.Publishing {
		outbox := humanize.IBytes(uint64(s.Outbox.Bytes))
		retention := humanize.IBytes(uint64(s.Outbox.Retention))
		text := fmt.Sprintf("%s  %s  %d unpublished, outbox %s of %s", feed.Feed, feed.State, feed.Unpublished, outbox, retention)
		line("publishing", text, feed.Reason)
	}
	for _, source := range s.Following {
		lag := formatLag(source.LagChanges, source.LagSeconds, source.OutOfSyncCount)
		text := fmt.Sprintf("%s  %s  %s", source.Feed, source.State, lag)
		if source.Kind == "mirror" {
			text += fmt.Sprintf(", conflicts %d", source.Conflicts)
		}
		line("following", text, source.Reason)
		if copied := source.Copy; copied.Progress < 1 && copied.Bytes > 0 {
			rows := humanize.Comma(int64(copied.Rows))
			size := humanize.IBytes(copied.Bytes)
			line("  copy", fmt.Sprintf("about %.0f%%, %s rows, %s, at %s", 100*copied.Progress, rows, size, copied.Cursor), "")
		}
	}
	for _, follower := range s.Sinks {
		lag := formatLag(follower.LagChanges, follower.LagSeconds, follower.OutOfSyncCount)
		line("sink", fmt.Sprintf("%s (%s)  %s  %s", follower.Name, follower.Kind, follower.State, lag), follower.Reason)
	}
	if verdict := s.Verify; verdict != nil {
		line("verified", verdict.Finished.Format(time.RFC3339)+"  "+verdictLine(*verdict), verdict.Error)
	}
	return table.Flush()
}

// healthReason returns why the node is not healthy. It returns "" if the line of
// the node's source will give the same reason.
func healthReason(s daemon.Status) string {
	if len(s.Following) == 0 {
		return s.Reason
	}
	source := s.Following[0]
	if source.State != sink.Sync && strings.HasSuffix(s.Reason, source.Reason) {
		return ""
	}
	return s.Reason
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func formatLag(changes uint64, s float64, gaps uint64) string {
	return fmt.Sprintf("lag %d changes, %v; gaps %d", changes, seconds(s).Round(time.Millisecond), gaps)
}

// printable quotes text that holds control characters. Keys and names come from
// users and other nodes, and must not send escape sequences to the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
