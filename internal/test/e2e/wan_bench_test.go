package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These benchmarks measure lag and COPY speed between two sites with a simulated round trip.

const wanRoundTrip = 100 * time.Millisecond

// BenchmarkWANLag writes values of 100 random bytes on one site at a steady rate. It reports how long they
// take to become readable on the other site. It also reports the bytes that cross the leaf node connection
// in both directions, including echoed writes, heartbeats and TLS.
func BenchmarkWANLag(b *testing.B) {
	east, west, wan := startSites(b, wanRoundTrip, "")
	writer := east.client()
	reader := west.client()
	rng := rand.New(rand.NewPCG(1, 1))
	for _, perTick := range []int{1, 50} {
		const tick, ticks = 10 * time.Millisecond, 400
		b.Run(fmt.Sprint(perTick*int(time.Second/tick), "_per_second"), func(b *testing.B) {
			type probe struct {
				key  string
				sent time.Time
			}

			var lags []time.Duration
			before := wan.Bytes()
			for b.Loop() {
				probes := make(chan probe, ticks)
				read := make(chan error, 1)
				go func() {
					defer close(read)
					for p := range probes {
						if err := pollUntilExists(b.Context(), reader, p.key); err != nil {
							read <- err
							return
						}
						lags = append(lags, time.Since(p.sent))
					}
				}()

				pace := time.Tick(tick)
				for range ticks {
					<-pace
					args := []string{"multi_set"}
					for range perTick {
						args = append(args, fmt.Sprintf("key%013d", rng.Int64N(1e13)), randomValue(rng, 100))
					}
					sent := time.Now()
					testkit.MustDo(b, writer, args...)
					probes <- probe{args[1], sent}
				}

				close(probes)
				if err := <-read; err != nil {
					b.Fatal(err)
				}
			}

			mustConverge(east, west)
			slices.Sort(lags)
			for unit, i := range map[string]int{
				"p50-ms": len(lags) / 2,
				"p99-ms": len(lags) * 99 / 100,
				"max-ms": len(lags) - 1,
			} {
				b.ReportMetric(lags[i].Seconds()*1000, unit)
			}
			b.ReportMetric(float64(wan.Bytes()-before)/float64(len(lags)*perTick), "link-B/change")
		})
	}
}

// pollUntilExists returns as soon as a key is readable. It polls often enough to measure lag.
func pollUntilExists(ctx context.Context, client *protocol.Client, key string) error {
	for {
		reply, err := client.Do(ctx, "exists", key)
		if err != nil || reply.Values[0] == "1" {
			return err
		}
		time.Sleep(500 * time.Microsecond)
	}
}

// BenchmarkWANCopy times a new replica from its start to SYNC, over a leaf node connection without delay
// and over one with wanRoundTrip.
func BenchmarkWANCopy(b *testing.B) {
	const rows, size = 600_000, 200
	copyTime := func(roundTrip time.Duration) time.Duration {
		eastConfig, westConfig, _ := leafConfigs(b, roundTrip)
		master := startNode(b, "--nats-config", writeFile(b, "east.conf", eastConfig))
		west := startNATS(b, westConfig)
		setRandomValues(b, master.client(), rand.New(rand.NewPCG(1, 1)), rows, size, numberedKeys("key"))
		master.do("compact")
		began := time.Now()
		replica := startNode(b, "--replica-of", west.url+"/main?domain=east")
		for replica.status().Following[0].State != sink.Sync {
			time.Sleep(20 * time.Millisecond)
		}
		defer func() {
			replica.kill()
			master.kill()
			west.kill()
		}()
		return time.Since(began)
	}

	var near, far time.Duration
	for b.Loop() {
		near += copyTime(0)
		far += copyTime(wanRoundTrip)
	}

	b.ReportMetric(float64(b.N*rows)/near.Seconds(), "near-rows/s")
	b.ReportMetric(float64(b.N*rows)/far.Seconds(), "far-rows/s")
	b.ReportMetric(near.Seconds()/far.Seconds(), "far/near")
}
