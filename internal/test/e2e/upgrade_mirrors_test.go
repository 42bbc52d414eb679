package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

// These tests run one mirror on a release and its peer on the current build.

// exportedRows returns the rows of a feed, with their deadlines.
func exportedRows(t *testing.T, feed string) []sinktest.Row {
	t.Helper()
	lines := mustRun(t, "tail", feed, "--until-synced", "--timeout", "1m")
	return eventtest.Replay(eventtest.ParseEvents(t, []byte(lines)))
}

// mustHaveSameRows fails the test unless got and want have the same values and deadlines.
func mustHaveSameRows(t *testing.T, got, want []sinktest.Row) {
	t.Helper()
	if reflect.DeepEqual(got, want) {
		return
	}

	for _, row := range got {
		if !slices.Contains(want, row) {
			t.Errorf("unexpected row: %.200s", fmt.Sprintf("%+v", row))
		}
	}

	for _, row := range want {
		if !slices.Contains(got, row) {
			t.Errorf("missing row: %.200s", fmt.Sprintf("%+v", row))
		}
	}
	t.FailNow()
}

// redisWrite is a Redis command without its key.
type redisWrite struct {
	name    string
	command string
	args    []string
}

var (
	// conflictStarts are the states that a key may have before two mirrors are cut apart.
	conflictStarts = []redisWrite{
		{name: "absent", command: "exists"},
		{name: "plain", command: "set", args: []string{"10"}},
		{name: "counted", command: "incrby", args: []string{"10"}},
		{name: "expiring", command: "set", args: []string{"10", "ex", "50000"}},
	}
	// conflictWrites are what each mirror may then do to the key. The deadlines of one millisecond pass
	// while the mirrors are apart.
	conflictWrites = []redisWrite{
		{name: "set", command: "set", args: []string{"100"}},
		{name: "keepttl", command: "set", args: []string{"200", "keepttl"}},
		{name: "setex", command: "set", args: []string{"300", "ex", "60000"}},
		{name: "brief", command: "set", args: []string{"400", "px", "1"}},
		{name: "del", command: "del"},
		{name: "expire", command: "expire", args: []string{"70000"}},
		{name: "pexpire", command: "pexpire", args: []string{"1"}},
		{name: "persist", command: "persist"},
		{name: "incr", command: "incr"},
	}
)

// send sends the write for each of the keys, in one pipeline.
func (w redisWrite) send(n *node, keys []string) {
	n.t.Helper()
	client := redisClient(n.t, n.addr)
	defer client.Close()
	pipeline := client.Pipeline()
	for _, key := range keys {
		request := []any{w.command, key}
		for _, arg := range w.args {
			request = append(request, arg)
		}
		pipeline.Do(n.t.Context(), request...)
	}

	if _, err := pipeline.Exec(n.t.Context()); err != nil {
		n.t.Fatalf("%s on %s: %v", w.name, n.addr, err)
	}
}

// writeConflicts cuts two mirrors apart, has them make every pair of writes to a key in every starting
// state, and reconnects them. The first mirror's write is always the earlier one.
func writeConflicts(m *mesh, prefix string, first, second *node) {
	first.t.Helper()
	byStart := map[string][]string{}
	byFirst := map[string][]string{}
	bySecond := map[string][]string{}
	for _, start := range conflictStarts {
		for _, x := range conflictWrites {
			for _, y := range conflictWrites {
				key := fmt.Sprintf("%s/%s/%s/%s", prefix, start.name, x.name, y.name)
				byStart[start.name] = append(byStart[start.name], key)
				byFirst[x.name] = append(byFirst[x.name], key)
				bySecond[y.name] = append(bySecond[y.name], key)
			}
		}
	}

	for _, start := range conflictStarts {
		start.send(first, byStart[start.name])
	}
	mustConverge(first, second)

	m.cut(first, second)
	for _, w := range conflictWrites {
		w.send(first, byFirst[w.name])
	}

	for _, w := range conflictWrites {
		w.send(second, bySecond[w.name])
	}
	m.restore()
}

// One mirror runs a release and the other the current build. Both must resolve every conflict alike.
func TestMixedMirrorsConvergeAfterEveryConflict(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released string) {
		m := newMesh(t, 2)
		old := m.nodes[0]
		present := m.nodes[1]
		old.path = released
		old.start()
		present.start()
		mustConverge(old, present)

		writeConflicts(m, "old first", old, present)
		writeConflicts(m, "new first", present, old)
		mustConverge(old, present)
		mustHaveSameRows(t, exportedRows(t, old.feed), exportedRows(t, present.feed))

		for _, n := range m.nodes {
			n.want("12", "get", "old first/counted/incr/incr")
			n.want("12", "get", "new first/counted/incr/incr")
			n.mustVerify("", 0)
		}
	})
}

func TestMirrorsUpgradeAndRollBack(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released string) {
		u := newRollingUpgrade(t)
		m := newMesh(t, 2)
		for _, n := range m.nodes {
			n.path = released
			n.start()
		}

		a := m.nodes[0]
		b := m.nodes[1]
		u.add(a, b)

		// Each write of either client increments the same counter.
		u.keepWriting("a", a)
		u.keepWriting("b", b)
		u.exercise("all old", a)

		u.restart(a, binary)
		u.exercise("from new to old", a)
		u.exercise("from old to new", b)
		u.restart(b, binary)
		u.exercise("all new", b)

		// After an unclean stop a mirror starts new tallies, which the release must be able to merge.
		a.kill()
		u.startAgain(a, binary)
		u.exercise("after a crash", a)

		u.restart(a, released)
		u.exercise("one rolled back", a)
		u.restart(b, released)
		u.exercise("both rolled back", b)

		u.restart(a, binary)
		u.exercise("upgraded again", a)

		u.mustHaveLostNothing()
		mustConverge(a, b)
		mustHaveSameRows(t, exportedRows(t, a.feed), exportedRows(t, b.feed))
		a.mustVerify("", 0)
		b.mustVerify("", 0)
	})
}
