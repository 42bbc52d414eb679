package e2e

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check what a sink does and reports when its target or its network is slow.

// hangingTarget is a sink.Target that stores nothing. Its Apply blocks while hangs is set.
type hangingTarget struct{ hangs atomic.Bool }

func (*hangingTarget) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	return binlog.Checkpoint{}, nil
}

func (h *hangingTarget) Apply(ctx context.Context, _ binlog.Batch) error {
	for h.hangs.Load() && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return ctx.Err()
}

func TestASinkWhoseTargetHangsLeavesSync(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	target := &hangingTarget{}
	s, err := sink.New(sink.Config{Feed: master.feed, Target: target})
	if err != nil {
		t.Fatal(err)
	}

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := s.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})

	await := func(state sink.State, reason string) {
		t.Helper()
		testkit.Eventually(t, func() string {
			status := s.Status()
			return testkit.Unless(status.State == state && strings.Contains(status.Reason, reason),
				"the status is %+v", status)
		})
	}
	await(sink.Sync, "")

	target.hangs.Store(true)
	master.do("set", "k", "v")
	await(sink.OutOfSync, "the target has not finished a write")
	target.hangs.Store(false)
	await(sink.Sync, "")
}

// The master writes about 1 MiB/s, and the network carries 300 KiB/s. Once the replica has named the
// cause, it must stay out of SYNC and keep showing its lag.
func TestReplicaBehindASlowNetworkReportsLagAndItsCause(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	network := testkit.StartNetworkProxy(t, master.natsAddr, 0)
	replica := startNode(t, "--replica-of", "nats://"+network.Addr+"/main")
	replica.awaitSync(master)

	network.Limit(300 << 10)
	began := time.Now()
	causeReported := false

	// Write for at least 14 seconds, and longer if the cause has not been reported by then.
	for time.Since(began) < 14*time.Second || !causeReported && time.Since(began) < testkit.WaitTimeout {
		master.do("set", "k", unseededRandomValue(100<<10))
		time.Sleep(100 * time.Millisecond) // This pause sets the rate of writes.
		status := replica.status().Following[0]
		if causeReported && status.State == sink.Sync {
			t.Fatalf("after %v the state went back to SYNC: %+v", time.Since(began), status)
		}
		if causeReported && status.LagSeconds < 2 {
			t.Fatalf("after %v the lag is almost gone: %+v", time.Since(began), status)
		}
		causeReported = causeReported || strings.Contains(status.Reason, "connection to the feed's source is too slow")
	}

	if !causeReported {
		t.Fatalf("the slow connection was never reported: %+v", replica.status().Following[0])
	}
	replica.awaitLog("connection to the feed's source is too slow")
	network.Limit(0)
	replica.mustEqual(master)
}

func TestLargeValuesCrossASlowNetwork(t *testing.T) {
	t.Parallel()
	size := scaled(8_000_000)
	rng := rand.New(rand.NewPCG(11, 11))
	master := startNode(t)
	master.do("set", "copied", randomValue(rng, size))
	network := testkit.StartNetworkProxy(t, master.natsAddr, 0)
	network.Limit(1_000_000)
	replica := startNode(t, "--replica-of", "nats://"+network.Addr+"/main")
	replica.awaitSync(master)

	master.do("set", "followed", randomValue(rng, size))
	replica.mustEqual(master)
	if moved := network.Bytes(); moved > int64(2*size+2_000_000) {
		t.Errorf("two values of %d bytes moved %d: some parts came twice", size, moved)
	}
}
