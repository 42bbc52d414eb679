package e2e

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file has the clients of the failover campaign, and checks that their history is linearizable.

// keyOp is a command on one key, and opResult is its reply. The outcome is unknown if the client got a
// timeout, a broken connection or an error that does not rule the write out.
type (
	keyOp    struct{ command, key, value string }
	opResult struct {
		value   string
		unknown bool
	}
)

// apply returns the key's next value and the command's reply. An absent key has the value "".
func (op keyOp) apply(old string) (next, reply string) {
	switch op.command {
	case "incr":
		n, _ := strconv.Atoi(old) // An absent key counts as 0.
		return strconv.Itoa(n + 1), strconv.Itoa(n + 1)
	case "getset":
		return op.value, old
	case "setnx":
		if old == "" {
			return op.value, "1"
		}
		return old, "0"
	case "del":
		return "", "1"
	}
	return old, old
}

// keysModel is the specification for the linearizability checker: keys that do not affect each other. A
// write with an unknown outcome is recorded as never returning, so it may take effect at any later time,
// or after all other operations.
var keysModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[string][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(keyOp).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		next, reply := input.(keyOp).apply(state.(string))
		result := output.(opResult)
		return result.unknown || result.value == reply, next
	},
}

// writers is a group of clients that write to whichever node leads, and record their operations.
type writers struct {
	t     *testing.T
	nodes []*node
	began time.Time
	stop  func()

	mu      sync.Mutex
	history []porcupine.Operation
}

// historyKeys is the number of counters, and also of plain values, that the writers use.
const historyKeys = 12

// startWriters starts five clients. pause is the average time between one client's writes.
func startWriters(t *testing.T, nodes []*node, pause time.Duration) *writers {
	ctx, cancel := context.WithCancel(t.Context())
	var all sync.WaitGroup
	w := &writers{t: t, nodes: nodes, began: time.Now(), stop: func() {
		cancel()
		all.Wait()
	}}

	t.Cleanup(w.stop)
	// The clients with a long timeout are still waiting when a paused leader resumes.
	const short, long = 2 * time.Second, time.Minute
	for id, timeout := range []time.Duration{short, short, short, long, long} {
		all.Go(func() {
			random := rand.New(rand.NewPCG(7, uint64(id)))
			for transport.Sleep(ctx, 20*time.Millisecond) {
				if n := nodes[random.IntN(len(nodes))]; n.isLeader() {
					w.write(ctx, n, random, pause, timeout)
				}
			}
		})
	}
	return w
}

// write sends random writes to one node, until one of them fails.
func (w *writers) write(ctx context.Context, n *node, random *rand.Rand, pause, timeout time.Duration) {
	client, err := n.dial(ctx)
	if err != nil {
		return
	}
	defer client.Close()

	for transport.Sleep(ctx, time.Duration(random.Int64N(int64(2*pause)))) {
		command := []string{"incr", "incr", "incr", "getset", "getset", "setnx", "setnx", "del"}[random.IntN(8)]
		op := keyOp{
			command: command,
			key:     fmt.Sprint("value", random.IntN(historyKeys)),
			value:   fmt.Sprint(random.Uint64()),
		}

		args := []string{command, op.key, op.value}
		switch command {
		case "incr":
			op.key = fmt.Sprint("counter", random.IntN(historyKeys))
			args = []string{command, op.key}
		case "del":
			args = args[:2]
		}

		wait, cancel := context.WithTimeout(w.t.Context(), timeout)
		called := time.Now()
		reply, err := client.Do(wait, args...)
		cancel()
		if err == nil && reply.Status == protocol.StatusClientError {
			return // A refusal guarantees that nothing was written.
		}

		result := opResult{value: strings.Join(reply.Values, ""), unknown: err != nil || reply.Err() != nil}
		w.record(op, result, called)
		if result.unknown {
			return
		}
	}
}

func (w *writers) record(op keyOp, result opResult, called time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	returned := int64(time.Since(w.began))
	if result.unknown {
		returned = math.MaxInt64
	}
	w.history = append(w.history, porcupine.Operation{
		Input:  op,
		Output: result,
		Call:   int64(called.Sub(w.began)),
		Return: returned,
	})
}

// ackedSince returns the acknowledgement time of each write that began after since.
func (w *writers) ackedSince(since time.Time) (times []time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, op := range w.history {
		if op.Call > int64(since.Sub(w.began)) && op.Return != math.MaxInt64 {
			times = append(times, w.began.Add(time.Duration(op.Return)))
		}
	}
	return times
}

// awaitProgress waits until twenty new writes have been acknowledged.
func (w *writers) awaitProgress() {
	w.t.Helper()
	since := time.Now()
	testkit.Eventually(w.t, func() string {
		return testkit.Unless(len(w.ackedSince(since)) >= 20, "writes do not resume")
	})
}

// longestGap returns the longest time without an acknowledgement after since.
func (w *writers) longestGap(since time.Time) (gap time.Duration) {
	for _, at := range w.ackedSince(since) {
		gap = max(gap, at.Sub(since))
		since = at
	}
	return gap
}

// check fails the test unless the history is linearizable. It first appends a read of every key, so the
// history passes only if no acknowledged write was lost and none was applied twice.
func (w *writers) check(leader *node) {
	w.t.Helper()
	acked := map[string]int{}
	unknown := map[string]int{}
	for _, op := range w.history {
		key := op.Input.(keyOp).key
		if op.Output.(opResult).unknown {
			unknown[key]++
		} else {
			acked[key]++
		}
	}

	good := len(w.ackedSince(w.began))
	w.t.Logf("%d writes were acknowledged, and %d have an unknown outcome", good, len(w.history)-good)
	for i := range historyKeys {
		for _, key := range []string{fmt.Sprint("counter", i), fmt.Sprint("value", i)} {
			called := time.Now()
			value := leader.do("get", key)
			w.record(keyOp{command: "get", key: key}, opResult{value: value}, called)
			n, _ := strconv.Atoi(value)
			possible := acked[key] <= n && n <= acked[key]+unknown[key]
			if strings.HasPrefix(key, "counter") && !possible {
				w.t.Errorf("%s is %d after %d acknowledged increments and %d unknown", key, n, acked[key], unknown[key])
			}
		}
	}

	if verdict := porcupine.CheckOperationsTimeout(keysModel, w.history, 5*time.Minute); verdict != porcupine.Ok {
		w.t.Errorf("the history's check for linearizability says %s", verdict)
	}
}

// This tests the checker itself. After one acknowledged increment and one with an unknown outcome, a
// counter may only be 1 or 2.
func TestKeysModelFindsLostAndDoubledWrites(t *testing.T) {
	incr := keyOp{command: "incr", key: "n"}
	get := keyOp{command: "get", key: "n"}
	for final, want := range map[string]bool{"": false, "1": true, "2": true, "3": false} {
		got := porcupine.CheckOperations(keysModel, []porcupine.Operation{
			{Input: incr, Output: opResult{value: "1"}, Call: 1, Return: 2},
			{Input: incr, Output: opResult{unknown: true}, Call: 3, Return: math.MaxInt64},
			{Input: get, Output: opResult{value: final}, Call: 4, Return: 5},
		})
		if got != want {
			t.Errorf("a counter that ends at %q passes: %v, want %v", final, got, want)
		}
	}
}
