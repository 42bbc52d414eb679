// These benchmarks measure the cost of a command, and show that it does not grow with
// the size or the past of the data.

package server

import (
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/redcon"
)

// BenchmarkPipeline measures the cost of one command in a pipeline of 16, on one
// connection. The client allocates nothing, so the allocations are the server's.
func BenchmarkPipeline(b *testing.B) {
	const depth = 16
	value := strings.Repeat("v", 100)
	cases := []struct{ request, reply string }{
		{"PING", "+PONG\r\n"},
		{"SET k " + value, "+OK\r\n"},
		{"GET k", "$100\r\n" + value + "\r\n"},
	}
	for _, c := range cases {
		args := words(c.request)
		b.Run(args[0], func(b *testing.B) {
			client := startServer(b).dialRESP()
			client.do("SET", "k", value)
			request := redcon.AppendArray(nil, len(args))
			for _, arg := range args {
				request = redcon.AppendBulkString(request, arg)
			}
			requests := slices.Repeat(request, depth)
			replies := make([]byte, depth*len(c.reply))

			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%depth == 0 {
					_, err := client.Write(requests)
					if err == nil {
						_, err = io.ReadFull(client, replies)
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}

var history = flag.Int("history", 100_000, "the smaller size in the benchmarks of history, a multiple of 1,000")

func historySizes() []int { return []int{*history, 10 * *history} }

// smallSize is the number of items in the container named "small", which is the
// baseline of the history benchmarks.
const smallSize = 100

// reportTimeRatio times two operations in alternation. It reports the median time of
// measured, both in microseconds and as a multiple of the median of baseline.
func reportTimeRatio(b *testing.B, baseline, measured func()) {
	var baselineTimes, measuredTimes []time.Duration
	for b.Loop() {
		baselineTimes = append(baselineTimes, timeOf(baseline))
		measuredTimes = append(measuredTimes, timeOf(measured))
	}
	median := quantileMicros(measuredTimes, 0.5)
	b.ReportMetric(0, "ns/op") // Zero hides this metric, which would add both operations up.
	b.ReportMetric(median, "µs")
	b.ReportMetric(median/quantileMicros(baselineTimes, 0.5), "x-small")
}

func timeOf(operation func()) time.Duration {
	startedAt := time.Now()
	operation()
	return time.Since(startedAt)
}

// quantileMicros sorts times, and returns a quantile of them in microseconds.
func quantileMicros(times []time.Duration, quantile float64) float64 {
	slices.Sort(times)
	index := int(quantile * float64(len(times)-1))
	return float64(times[index]) / float64(time.Microsecond)
}

// compareWithSmall runs a sub-benchmark for each script, which compares its time on
// the named container with its time on "small". In a script, NAME is replaced by the
// container's name, and MIDDLE by the index of its middle item.
func compareWithSmall(b *testing.B, client *testClient, label, name string, scripts ...string) {
	for _, script := range scripts {
		scriptOn := func(name string, middle int) func() {
			expanded := strings.NewReplacer("NAME", name, "MIDDLE", strconv.Itoa(middle)).Replace(script)
			return func() { client.script(expanded) }
		}
		// A command's first letter gives the type, so this is qsize or zsize.
		sizeCommand := script[:1] + "size"
		size, _ := strconv.Atoi(strings.TrimPrefix(client.do(sizeCommand, name), "ok "))
		b.Run(label+"/"+words(script)[0], func(b *testing.B) {
			reportTimeRatio(b, scriptOn("small", smallSize/2), scriptOn(name, size/2))
		})
	}
}

// BenchmarkQueueHistory shows that a queue's speed does not depend on its length or
// its past. It compares a new queue of 100 items with a long queue, and with one
// that was long and has had all but 100 items popped.
func BenchmarkQueueHistory(b *testing.B) {
	for _, n := range historySizes() {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			client := startServer(b).dialNative()
			client.fill("qpush long", n, numberedItem)
			client.fill("qpush popped", n+smallSize, numberedItem)
			for range n / 1000 {
				client.do("qpop", "popped", "1000")
			}
			client.fill("qpush small", smallSize, numberedItem)

			for _, name := range []string{"long", "popped"} {
				compareWithSmall(b, client, name, name,
					"qsize NAME => ok ...",
					"qget NAME MIDDLE => ok ...",
					"qrange NAME MIDDLE 10 => ok ...",
					"qpop NAME => ok ...\nqpush NAME x => ok ...")
			}
		})
	}
}

// BenchmarkSortedSetHistory is BenchmarkQueueHistory for sorted sets.
func BenchmarkSortedSetHistory(b *testing.B) {
	for _, n := range historySizes() {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			client := startServer(b).dialNative()
			client.fill("multi_zset z", n+smallSize, numberedPair)
			client.fill("multi_zset small", smallSize, numberedPair)
			compareWithSmall(b, client, "long", "z", "zsize NAME => ok ...", "zrrange NAME 0 10 => ok ...")

			for range n / 1000 {
				client.do("zpop_front", "z", "1000")
			}
			compareWithSmall(b, client, "popped", "z", "zrange NAME 0 10 => ok ...")

			// Each pop is followed by a new member at the back, so the size stays the same.
			next := n + smallSize
			popAndAdd := func(name string) func() {
				return func() {
					next++
					client.script(fmt.Sprintf("zpop_front %s 1 => ok m...\nzset %[1]s m%07d %[2]d => ok 1", name, next))
				}
			}
			b.Run("popped/zpop_front", func(b *testing.B) { reportTimeRatio(b, popAndAdd("small"), popAndAdd("z")) })
		})
	}
}

// BenchmarkMassExpiry measures a client's latency while the engine deletes many keys
// that all have the same deadline. Run it with -benchtime 1x.
func BenchmarkMassExpiry(b *testing.B) {
	for _, n := range historySizes() {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			var clockOffset atomic.Int64
			ts := new(testServer)
			ts.engineOptions.Now = func() time.Time { return time.Now().Add(time.Duration(clockOffset.Load())) }
			ts.start(b)
			client := ts.dialRESP()

			deadline := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
			for from := 0; from < n; from += 1000 {
				requests := make([][]string, 1000)
				for i := range requests {
					requests[i] = []string{"SET", numberedPair(from + i)[0], "v", "EXAT", deadline}
				}
				client.send(requests...)
				for range requests {
					client.receive()
				}
			}

			// Moving the clock forward makes every key expire at once.
			clockOffset.Store(int64(2 * time.Hour))
			var times []time.Duration
			startedAt := time.Now()
			for ts.store.State().Deadlines > 0 {
				sentAt := time.Now()
				client.script("SET live 1 => +OK\nGET m0000007 => nil")
				times = append(times, time.Since(sentAt))
			}
			b.ReportMetric(float64(time.Since(startedAt)), "ns/op")
			b.ReportMetric(quantileMicros(times, 0.99), "p99-µs")
			b.ReportMetric(quantileMicros(times, 1), "max-µs")
		})
	}
}
