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
		Usage:  "show a node's role, position, links and lag",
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

func printStatus(out io.Writer, s daemon.Status) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(label, text, reason string) {
		fmt.Fprintf(w, "%s\t%s\n", label, printable(text))
		if reason != "" {
			fmt.Fprintf(w, "\t  %s\n", printable(reason))
		}
	}
	health := "healthy"
	why := ""
	if !s.Healthy {
		health = "NOT HEALTHY"
	}
	if len(s.Following) == 0 || !strings.HasSuffix(s.Reason, s.Following[0].Reason) || s.Following[0].State == sink.Sync {
		why = s.Reason
	}
	line("role", fmt.Sprintf("%s at %s, %s", s.Role, s.Address, health), why)
	line("node", fmt.Sprintf("%v, ssdbjet %s, up %v", s.Node, s.Version, seconds(s.UptimeSeconds).Round(time.Second)), "")
	line("position", fmt.Sprintf("%v of dataset %v", s.Position, s.Dataset), "")
	for _, p := range s.Publishing {
		line("publishing", fmt.Sprintf("%s  %s  %d unpublished, outbox %s of %s", p.Feed, p.State, p.Unpublished,
			humanize.IBytes(uint64(s.Outbox.Bytes)), humanize.IBytes(uint64(s.Outbox.Retention))), p.Reason)
	}
	for _, l := range s.Following {
		text := fmt.Sprintf("%s  %s  %s", l.Feed, l.State, formatLag(l.LagChanges, l.LagSeconds, l.OutOfSyncCount))
		if l.Kind == "mirror" {
			text += fmt.Sprintf(", conflicts %d", l.Conflicts)
		}
		line("following", text, l.Reason)
		if c := l.Copy; c.Progress < 1 && c.Bytes > 0 {
			line("  copy", fmt.Sprintf("about %.0f%%, %s rows, %s, at %s", 100*c.Progress, humanize.Comma(int64(c.Rows)), humanize.IBytes(c.Bytes), c.Cursor), "")
		}
	}
	for _, k := range s.Sinks {
		line("sink", fmt.Sprintf("%s (%s)  %s  %s", k.Name, k.Kind, k.State, formatLag(k.LagChanges, k.LagSeconds, k.OutOfSyncCount)), k.Reason)
	}
	if v := s.Verify; v != nil {
		line("verified", v.Finished.Format(time.RFC3339)+"  "+verdictLine(*v), v.Error)
	}
	return w.Flush()
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func formatLag(changes uint64, s float64, gaps uint64) string {
	return fmt.Sprintf("lag %d changes, %v; gaps %d", changes, seconds(s).Round(time.Millisecond), gaps)
}

// printable keeps text that came from elsewhere from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
