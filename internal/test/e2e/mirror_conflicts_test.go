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
	rules := []struct{ before, onA, onB, ask, want string }{
		{"", "set k1 a", "set k1 b", "get k1", "b"},
		{"", "hset h1 x 1", "hset h1 y 2", "hgetall h1", "x,1,y,2"},
		{"set k2 1", "set k2 2", "del k2", "exists k2", "0"},
		{"hset h2 x 1", "hset h2 y 2", "hclear h2", "hgetall h2", "y,2"},
		{"", "zincr z m 5", "zincr z m 3", "zrange z 0 9", "m,8"},
		{"incr n1 5", "incr n1 1", "set n1 100", "get n1", "101"},
		{"", "incr n2 1", "set n2 text", "get n2", "text"},
		{"", "qpush q1 a", "qpush q1 b", "qrange q1 0 9", "a,b"},
		{"qpush q2 a", "qpop q2", "qset q2 0 z", "qsize q2", "0"},
		{"set k3 1", "expire k3 1000", "set k3 2", "get k3", "2"},
		{"", "setx k4 0 1000", "incr k4", "get k4", "1"},
		{"", "setx k5 v 1000", "set k5 w", "get k5", "w"},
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
		a.want(rule.want, strings.Fields(rule.ask)...)
	}
	for _, key := range []string{"k3", "k4", "k5"} {
		if b.do("ttl", key) == "-1" {
			t.Errorf("a write took the concurrent deadline of %s away", key)
		}
	}
}
