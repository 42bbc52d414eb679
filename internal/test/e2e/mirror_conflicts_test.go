package e2e

import (
	"strings"
	"testing"
)

// This test checks the documented outcome of each conflict between two mirrors.

// Each rule is a row of the conflict table in docs/concepts/mirrors.md, and uses keys of its own. Both
// mirrors get the write `before`. They are then cut apart, and a's write precedes b's.
func TestTheConflictRules(t *testing.T) {
	t.Parallel()
	rules := []struct{ before, onA, onB, read, want string }{
		{onA: "set k1 a", onB: "set k1 b", read: "get k1", want: "b"},
		{onA: "hset h1 x 1", onB: "hset h1 y 2", read: "hgetall h1", want: "x,1,y,2"},
		{before: "set k2 1", onA: "set k2 2", onB: "del k2", read: "exists k2", want: "0"},
		{before: "hset h2 x 1", onA: "hset h2 y 2", onB: "hclear h2", read: "hgetall h2", want: "y,2"},
		{onA: "zincr z m 5", onB: "zincr z m 3", read: "zrange z 0 9", want: "m,8"},
		{before: "incr n1 5", onA: "incr n1 1", onB: "set n1 100", read: "get n1", want: "101"},
		{onA: "incr n2 1", onB: "set n2 text", read: "get n2", want: "text"},
		{onA: "qpush q1 a", onB: "qpush q1 b", read: "qrange q1 0 9", want: "a,b"},
		{before: "qpush q2 a", onA: "qpop q2", onB: "qset q2 0 z", read: "qsize q2", want: "0"},
		{before: "set k3 1", onA: "expire k3 1000", onB: "set k3 2", read: "get k3", want: "2"},
		{onA: "setx k4 0 1000", onB: "incr k4", read: "get k4", want: "1"},
		{onA: "setx k5 v 1000", onB: "set k5 w", read: "get k5", want: "w"},
	}

	m := startMesh(t, 2)
	a := m.nodes[0]
	b := m.nodes[1]
	for _, rule := range rules {
		if rule.before != "" {
			a.do(strings.Fields(rule.before)...)
		}
	}
	mustConverge(a, b)

	m.cut(a, b)
	for _, rule := range rules {
		a.do(strings.Fields(rule.onA)...)
		b.do(strings.Fields(rule.onB)...)
	}

	m.restore()
	mustConverge(a, b)
	for _, rule := range rules {
		a.want(rule.want, strings.Fields(rule.read)...)
	}

	for _, key := range []string{"k3", "k4", "k5"} {
		if b.do("ttl", key) == "-1" {
			t.Errorf("a write took the concurrent deadline of %s away", key)
		}
	}
}
