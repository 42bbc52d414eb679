package sinktest

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

var cases = []struct {
	name string
	run  func(*trial)
}{
	{"an empty source", func(*trial) {}},
	{"every operation", everyOperation},
	{"any bytes", anyBytes},
	{"a large value", largeValue},
	{"changes during COPY", changesDuringCopy},
	{"a new COPY removes stale rows", staleRows},
	{"another dataset", anotherDataset},
	{"a mirrored dataset", mirroredDataset},
	{"random work", func(r *trial) { randomWork(r, 1) }},
	{"random work on a mirror", func(r *trial) {
		r.mirrored = true
		randomWork(r, 2)
	}},
}

func kv(key string) binlog.Key           { return binlog.KVKey([]byte(key)) }
func field(name, key string) binlog.Key  { return binlog.HashKey([]byte(name), []byte(key)) }
func member(name, key string) binlog.Key { return binlog.ZSetKey([]byte(name), []byte(key)) }
func item(name string, index uint64) binlog.Key {
	return binlog.QueueKey([]byte(name), index, binlog.Stamp{Time: 1, Node: node})
}

func put(key binlog.Key, value string) binlog.Change {
	return binlog.Change{Row: binlog.Row{Key: key, Value: []byte(value)}}
}

func del(key binlog.Key) binlog.Change {
	return binlog.Change{Row: binlog.Row{Key: key, Deleted: true}}
}

func as(op binlog.Op, c binlog.Change) binlog.Change {
	c.Op = op
	return c
}

// expiring gives a change a deadline that no test lives to see.
func expiring(c binlog.Change) binlog.Change {
	c.Row.Deadline = time.Now().Add(24 * time.Hour).UnixMilli()
	return c
}

// counted is a mirror's increment to a row without a base value.
func counted(key binlog.Key, sum int64) binlog.Change {
	tally := binlog.Tally{Since: binlog.Stamp{Time: 1, Node: node + 1}, Time: 2, Sum: sum}
	return binlog.Change{Origin: node + 1, Row: binlog.Row{Key: key, Deleted: true, Tallies: []binlog.Tally{tally}}}
}

func (r *trial) oneByOne(changes ...binlog.Change) {
	r.check()
	for _, c := range changes {
		r.commit(c)
		r.check()
	}
}

func everyOperation(r *trial) {
	r.oneByOne(
		put(kv("k"), "1"), as(binlog.OpExpire, expiring(put(kv("k"), "1"))), as(binlog.OpPersist, put(kv("k"), "1")),
		expiring(put(kv("k"), "2")), put(kv("k"), "3"), del(kv("k")),
		put(field("h", "a"), "1"), put(field("h", "b"), "2"), put(field("h", "a"), "3"), del(field("h", "a")), del(field("h", "b")),
		put(member("z", "a"), "9007199254740992"), put(member("z", "b"), "0"), put(member("z", "a"), "-9007199254740991"), del(member("z", "b")),
		put(item("q", 5), "same"), put(item("q", 6), "same"), as(binlog.OpQPushFront, put(item("q", 4), "front")), put(item("q", 7), "back"),
		as(binlog.OpQSet, put(item("q", 6), "set")), as(binlog.OpQPopBack, del(item("q", 7))), del(item("q", 4)),
	)
}

func anyBytes(r *trial) {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	write := func(mark string) {
		for i, s := range []string{"", string(every), "\xff\xfe", "a\x00b", "two\r\nlines", `"\`, "* > .", "日本語 😀\u2028", strings.Repeat("n", binlog.MaxName-2)} {
			r.commit(put(kv(s), s+mark), put(field("h"+mark+s, s), s), put(member("z"+mark+s, s), strconv.Itoa(i)), put(item("q"+mark+s, 1), s))
		}
	}
	write("")
	r.check()
	write("2")
}

func largeValue(r *trial) {
	large := strings.Repeat("large \xff", 200_000)
	r.commit(put(kv("before"), large))
	r.oneByOne(put(field("after", "f"), large))
}

func changesDuringCopy(r *trial) {
	r.commit(put(field("h", "a"), "1"), put(field("h", "b"), "1"), put(field("h", "c"), "1"), put(kv("k"), "1"),
		put(item("q", 1), "a"), put(item("q", 2), "b"), put(item("q", 3), "c"), put(member("z", "m"), "1"))
	r.send(2)
	r.commit(del(field("h", "a")), del(field("h", "b")), put(field("h", "c"), "2"), put(field("g", "new"), "1"))
	r.send(0)
	r.reopen()
	r.send(4)
	r.restart()
	r.commit(del(item("q", 1)), put(item("q", 4), "d"), del(kv("k")))
	r.send(1)
	r.reopen()
}

func staleRows(r *trial) {
	r.commit(put(kv("gone"), "1"), expiring(put(kv("stays"), "1")), put(field("h", "gone"), "1"), put(field("h", "stays"), "1"),
		put(field("all gone", "f"), "1"), put(member("z", "gone"), "1"), put(item("q", 1), "a"), put(item("q", 2), "b"))
	r.check()
	r.gap()
	r.commit(del(kv("gone")), put(kv("stays"), "2"), del(field("h", "gone")), del(field("all gone", "f")), del(member("z", "gone")), del(item("q", 1)))
	r.send(1)
	r.reopen()
	r.check()
	r.gap()
	r.commit(del(kv("stays")), del(field("h", "stays")), del(item("q", 2)))
}

func anotherDataset(r *trial) {
	r.oneByOne(put(kv("old"), "1"), put(field("both", "f"), "1"))
	r.source = newSource(2)
	r.commit(put(kv("both"), "2"))
}

func mirroredDataset(r *trial) {
	r.mirrored = true
	r.commit(del(kv("tombstone")), del(item("q", 1)), counted(kv("n"), 5), put(item("q", 2), "x"), put(item("q", 9), "x"))
	r.oneByOne(
		del(kv("never there")), del(field("never", "there")), del(item("q", 3)), del(item("no queue", 1)),
		put(item("q", 5), "middle"), put(item("q", 5), "middle"), put(item("q", 4), "x"), del(item("q", 4)),
		counted(kv("n"), 8), counted(field("h", "n"), -1), counted(member("z", "n"), 3),
	)
}

func randomWork(r *trial, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	change := func() binlog.Change {
		name := strconv.Itoa(random.IntN(3))
		n := random.IntN(8)
		keys := [...]binlog.Key{kv("k" + strconv.Itoa(n)), field("h"+name, strconv.Itoa(n)), member("z"+name, strconv.Itoa(n)), item("q"+name, uint64(n))}
		key := keys[random.IntN(len(keys))]
		switch c, dice := put(key, strconv.Itoa(random.IntN(5))), random.IntN(10); {
		case dice < 4:
			return del(key)
		case dice == 4 && key.Type() == binlog.KV:
			return expiring(c)
		case dice == 5 && r.mirrored && key.Type() != binlog.Queue:
			return counted(key, int64(n))
		default:
			return c
		}
	}
	for range 200 {
		switch dice := random.IntN(40); {
		case dice == 0:
			r.gap()
		case dice == 1:
			r.restart()
		case dice == 2:
			r.reopen()
		case dice < 5:
			r.check()
		case dice < 18:
			r.send(random.IntN(8))
		default:
			r.commit(change(), change(), change())
		}
	}
}
