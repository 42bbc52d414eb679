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

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// BenchmarkPipeline gives the cost of one command in a pipeline of 16, on one
// connection. The client allocates nothing.
func BenchmarkPipeline(b *testing.B) {
	value := strings.Repeat("v", 100)
	for _, c := range [][2]string{{"PING", "+PONG\r\n"}, {"SET k " + value, "+OK\r\n"}, {"GET k", "$100\r\n" + value + "\r\n"}} {
		args := words(c[0])
		b.Run(args[0], func(b *testing.B) {
			p := start(b).resp()
			p.do("SET", "k", value)
			request := redcon.AppendArray(nil, len(args))
			for _, arg := range args {
				request = redcon.AppendBulkString(request, arg)
			}
			requests := slices.Repeat(request, 16)
			replies := make([]byte, 16*len(c[1]))
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%16 == 0 {
					_, err := p.Write(requests)
					if err == nil {
						_, err = io.ReadFull(p, replies)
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

func histories() []int { return []int{*history, 10 * *history} }

// ratio times two ways to ask by turns, and reports the second's median as a
// multiple of the first's.
func ratio(b *testing.B, base, other func()) {
	var times [2][]time.Duration
	for b.Loop() {
		for i, ask := range []func(){base, other} {
			began := time.Now()
			ask()
			times[i] = append(times[i], time.Since(began))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(micros(times[1], 0.5), "µs")
	b.ReportMetric(micros(times[1], 0.5)/micros(times[0], 0.5), "x-small")
}

func micros(times []time.Duration, quantile float64) float64 {
	slices.Sort(times)
	return float64(times[int(quantile*float64(len(times)-1))]) / float64(time.Microsecond)
}

// ask sets each script, with NAME for the name, against the same on "small".
func ask(b *testing.B, p *peer, label, name string, scripts ...string) {
	for _, script := range scripts {
		on := func(name string, middle int) func() {
			script := strings.NewReplacer("NAME", name, "MIDDLE", strconv.Itoa(middle)).Replace(script)
			return func() { p.script(script) }
		}
		size, _ := strconv.Atoi(strings.TrimPrefix(p.do(script[:1]+"size", name), "ok "))
		b.Run(label+"/"+words(script)[0], func(b *testing.B) { ratio(b, on("small", 50), on(name, size/2)) })
	}
}

// BenchmarkQueueHistory shows that a long queue, and one that has had all but
// 100 items popped, answer as a new one of 100 does.
func BenchmarkQueueHistory(b *testing.B) {
	for _, n := range histories() {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			p := start(b).native()
			p.fill("qpush long", n, single)
			p.fill("qpush popped", n+100, single)
			for range n / 1000 {
				p.do("qpop", "popped", "1000")
			}
			p.fill("qpush small", 100, single)
			for _, name := range []string{"long", "popped"} {
				ask(b, p, name, name, "qsize NAME => ok ...", "qget NAME MIDDLE => ok ...", "qrange NAME MIDDLE 10 => ok ...",
					"qpop NAME => ok ...\nqpush NAME x => ok ...")
			}
		})
	}
}

// BenchmarkSortedSetHistory is BenchmarkQueueHistory for sorted sets.
func BenchmarkSortedSetHistory(b *testing.B) {
	for _, n := range histories() {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			p := start(b).native()
			p.fill("multi_zset z", n+100, numbered)
			p.fill("multi_zset small", 100, numbered)
			ask(b, p, "long", "z", "zsize NAME => ok ...", "zrrange NAME 0 10 => ok ...")
			for range n / 1000 {
				p.do("zpop_front", "z", "1000")
			}
			ask(b, p, "popped", "z", "zrange NAME 0 10 => ok ...")
			next := n + 100
			turn := func(name string) func() {
				return func() {
					next++
					p.script(fmt.Sprintf("zpop_front %s 1 => ok m...\nzset %[1]s m%07d %[2]d => ok 1", name, next))
				}
			}
			b.Run("popped/zpop_front", func(b *testing.B) { ratio(b, turn("small"), turn("z")) })
		})
	}
}

// BenchmarkMassExpiry gives a client's latency while that many keys, which all
// have one deadline, are deleted. Run it with -benchtime 1x.
func BenchmarkMassExpiry(b *testing.B) {
	for _, n := range histories() {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			var skew atomic.Int64
			r := &rig{engine: engine.Options{Now: func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }}}
			p := r.start(b).resp()
			deadline := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
			for from := 0; from < n; from += 1000 {
				requests := make([][]string, 1000)
				for i := range requests {
					requests[i] = []string{"SET", numbered(from + i)[0], "v", "EXAT", deadline}
				}
				p.send(requests...)
				for range requests {
					p.receive()
				}
			}
			skew.Store(int64(2 * time.Hour))
			var times []time.Duration
			began := time.Now()
			for r.store.State().Deadlines > 0 {
				asked := time.Now()
				p.script("SET live 1 => +OK\nGET m0000007 => nil")
				times = append(times, time.Since(asked))
			}
			b.ReportMetric(float64(time.Since(began)), "ns/op")
			b.ReportMetric(micros(times, 0.99), "p99-µs")
			b.ReportMetric(micros(times, 1), "max-µs")
		})
	}
}
