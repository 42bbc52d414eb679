package datacmd_test

import (
	"strings"
	"testing"
)

func TestCommandsGiveTypedRepliesWithoutAConnection(t *testing.T) {
	store := openStore(t)
	for _, step := range []struct{ request, want string }{
		{"SET k v", "ok"},
		{"GET k", "bulk(v)"},
		{"GET none", "null"},
		{"MGET k none", "array(2) bulk(v) null"},
		{"multi_get k none", "map[ bulk(k) bulk(v) ]"},
		{"multi_exists k none", "map[ bulk(k) int(1) bulk(none) int(0) ]"},
		{"TYPE k", "status(string)"},

		// The family decides what counts as a number.
		{"set n 01", "int(1)"},
		{"INCR n", "failed(value is not an integer or out of range)"},
		{"incr n", "int(2)"},
		{"SET k v NX XX", "badrequest(syntax error)"},

		{"HMSET h f 1 g 2", "ok"},
		{"HGETALL h", "map[ bulk(f) bulk(1) bulk(g) bulk(2) ]"},
		{"HKEYS h", "values[ bulk(f) bulk(g) ]"},
		{"HSCAN h 0 MATCH g", "array(2) bulk(0) array(2) bulk(g) bulk(2)"},

		{"ZADD z 1 a 2 b", "int(2)"},
		{"ZSCORE z b", "score(2)"},
		{"ZINCRBY z 5 a", "score(6)"},
		{"ZMSCORE z a none", "array(2) score(6) null"},
		{"multi_zget z a", "map[ bulk(a) score(6) ]"},
		{"ZRANGE z 0 -1", "values[ bulk(b) bulk(a) ]"},
		{"ZRANGE z 0 -1 WITHSCORES", "scored[ bulk(b) score(2) bulk(a) score(6) ]"},
		{"ZPOPMAX z", "scored[ bulk(a) score(6) ]"},

		{"RPUSH q x y", "int(2)"},
		{"LPOP q 5", "values[ bulk(x) bulk(y) ]"},
		{"LPOP q 5", "nullarray"},

		// This delete takes several steps, and still gives one reply.
		{"RPUSH long" + strings.Repeat(" x", 3000), "int(3000)"},
		{"DEL long h none", "int(2)"},
		{"KEYS *", "values[ bulk(k) bulk(n) bulk(z) ]"},
	} {
		if got := parseRequest(t, step.request).run(store); got != step.want {
			t.Errorf("%.40s: got %s, want %s", step.request, got, step.want)
		}
	}
}
