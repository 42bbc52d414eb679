package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This benchmark measures the throughput and the memory of `tail`.

// lineCount is a writer that only counts lines.
type lineCount int

func (c *lineCount) Write(p []byte) (int, error) {
	*c += lineCount(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

// BenchmarkTail measures tail as it writes to a pipe. The cases are a backlog of a million changes of all
// types, a COPY of the same data, a reader that stalls, and twenty tails at once.
func BenchmarkTail(b *testing.B) {
	const events = 1_000_000
	master := startNode(b)
	start := filepath.Join(b.TempDir(), "checkpoint")
	mustRun(b, "tail", master.feed, "--until-synced", "--checkpoint", start)
	testkit.Fill(b, master.client(), events*4/9+1)
	oldCheckpoint := func() string {
		text, _ := os.ReadFile(start)
		return writeFile(b, "checkpoint", string(text))
	}

	drain := func(b *testing.B, flags func() []string) {
		for b.Loop() {
			r, w := eventsPipe(b)
			startConsumer(b, w, "drain", append([]string{"tail", master.feed, "--until-synced"}, flags()...)...)
			w.Close()
			var lines lineCount
			if _, err := io.Copy(&lines, r); err != nil || lines < events {
				b.Fatalf("%d events: %v", lines, err)
			}
		}
		b.ReportMetric(float64(events*b.N)/b.Elapsed().Seconds(), "events/s")
	}

	b.Run("backlog", func(b *testing.B) {
		drain(b, func() []string { return []string{"--checkpoint", oldCheckpoint()} })
	})
	b.Run("copy", func(b *testing.B) { drain(b, func() []string { return nil }) })

	b.Run("stalled", func(b *testing.B) {
		_, w := eventsPipe(b)
		p := startConsumer(b, w, "stalled", "tail", master.feed, "--checkpoint", oldCheckpoint())
		for _, when := range []string{"MiB-at-2s", "MiB-at-4s"} {
			time.Sleep(2 * time.Second)
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
			_, rest, _ := strings.Cut(string(status), "VmRSS:")
			var kib float64
			if _, scanErr := fmt.Sscan(rest, &kib); err != nil || scanErr != nil {
				b.Skip("this needs Linux's /proc")
			}
			b.ReportMetric(kib/1024, when)
			testkit.Fill(b, master.client(), events/10)
		}
	})

	b.Run("twenty", func(b *testing.B) {
		const consumers, changes = 20, 90_000
		all := func(do func(name string)) {
			for i := range consumers {
				do(fmt.Sprint("tail", i))
			}
		}

		all(func(name string) { startConsumer(b, nil, name, "tail", master.feed, "--from", "now") })
		all(master.awaitConsumerSync)
		before := master.status().Position.Seq
		for b.Loop() {
			testkit.Fill(b, master.client(), changes*4/9)
			all(master.awaitConsumerSync)
		}
		b.ReportMetric(float64(consumers*(master.status().Position.Seq-before))/b.Elapsed().Seconds(), "events/s")
	})
}
