package natssink

import (
	"fmt"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
)

// BenchmarkApply publishes batches of several sizes to a stream of one copy.
func BenchmarkApply(b *testing.B) {
	for _, size := range []int{1, 4, 16, 64, 256, 2048} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			target := must(New(Config{URL: startServer(b, "").ClientURL() + "/events", Feed: "main"}))
			defer target.Close()
			must(target.Checkpoint(b.Context()))
			rows := numberedRows(size, 100)
			batch := eventtest.CopyBatch()
			for b.Loop() {
				if err := target.Apply(b.Context(), batch); err != nil {
					b.Fatal(err)
				}
				batch = eventtest.CommitBatch(batch, rows...)
			}
			b.ReportMetric(float64(size*b.N)/b.Elapsed().Seconds(), "events/s")
		})
	}
}
