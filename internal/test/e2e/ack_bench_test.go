package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// This benchmark measures what each --ack mode costs.

// BenchmarkAck measures each mode's throughput and latency for writes of 100 bytes without pipelining. The
// broker is embedded, except that "stream-x3" uses a cluster of three processes.
func BenchmarkAck(b *testing.B) {
	for _, mode := range []string{"local", "fsync", "stream", "stream-x3"} {
		b.Run(mode, func(b *testing.B) {
			args := []string{"--ack", mode}
			if mode == "stream-x3" {
				args = []string{"--ack", "stream", "--nats", startBrokers(b).url(), "--stream-replicas", "3"}
			}
			n := startNode(b, args...)
			n.awaitReply("1", "set", "k", "v")
			for _, clients := range []int{1, 50} {
				b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) { timeWrites(b, n, clients) })
			}
		})
	}
}

// timeWrites spreads b.N writes over concurrent clients, and reports their rate and latency.
func timeWrites(b *testing.B, n *node, clients int) {
	value := strings.Repeat("v", 100)
	times := make([]time.Duration, b.N)
	var next atomic.Int64
	var all sync.WaitGroup

	for range clients {
		client := n.client()
		all.Go(func() {
			defer client.Close()
			for i := next.Add(1) - 1; i < int64(len(times)); i = next.Add(1) - 1 {
				began := time.Now()
				reply, err := client.Do(b.Context(), "set", strconv.FormatInt(i*7919%1_000_003, 10), value)
				times[i] = time.Since(began)
				if err != nil || reply.Err() != nil {
					b.Error(err, reply.Err())
					return
				}
			}
		})
	}

	all.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
	slices.Sort(times)
	b.ReportMetric(float64(times[b.N/2].Microseconds()), "p50-µs")
	b.ReportMetric(float64(times[b.N*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(0, "ns/op")
}
