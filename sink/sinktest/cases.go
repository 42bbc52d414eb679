package sinktest

import (
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// cases is the suite. Each case starts with an empty source and an empty target, so its
// first batch begins a COPY. When a case returns, runCase delivers the rest of what it
// wrote and checks the result, so a case need not end with a check of its own.
var cases = []struct {
	name string
	run  func(*harness)
}{
	{"an empty source", func(*harness) {}},
	{"every operation", everyOperation},
	{"any bytes", anyBytes},
	{"a large value", largeValue},
	{"changes during COPY", changesDuringCopy},
	{"a new COPY removes stale rows", staleRows},
	{"another dataset", anotherDataset},
	{"a mirrored dataset", mirroredDataset},
	{"random work", func(h *harness) { randomWork(h, 1) }},
	{"random work on a mirror", func(h *harness) {
		h.source.mirrored = true
		randomWork(h, 2)
	}},
}

func everyOperation(h *harness) {
	h.commitAndCheckEach(
		put(plainKey("k"), "1"),
		withOp(binlog.OpExpire, withDeadline(put(plainKey("k"), "1"))),
		withOp(binlog.OpPersist, put(plainKey("k"), "1")),
		withDeadline(put(plainKey("k"), "2")),
		put(plainKey("k"), "3"),
		del(plainKey("k")),

		put(hashField("h", "a"), "1"),
		put(hashField("h", "b"), "2"),
		put(hashField("h", "a"), "3"),
		del(hashField("h", "a")),
		del(hashField("h", "b")),

		put(zsetMember("z", "a"), "9007199254740992"),
		put(zsetMember("z", "b"), "0"),
		put(zsetMember("z", "a"), "-9007199254740991"),
		del(zsetMember("z", "b")),

		put(queueItem("q", 5), "same"),
		put(queueItem("q", 6), "same"),
		withOp(binlog.OpQPushFront, put(queueItem("q", 4), "front")),
		put(queueItem("q", 7), "back"),
		withOp(binlog.OpQSet, put(queueItem("q", 6), "set")),
		withOp(binlog.OpQPopBack, del(queueItem("q", 7))),
		del(queueItem("q", 4)),
	)
}

// anyBytes uses awkward strings as names, fields and values. They reach the target first
// in a COPY, and then as changes.
func anyBytes(h *harness) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	longest := strings.Repeat("n", binlog.MaxName-2) // Two bytes are added below.
	samples := []string{
		"", string(everyByte), "\xff\xfe", "a\x00b", "two\r\nlines", `"\`, "* > .", "日本語 😀\u2028", longest,
	}

	writeSamples := func(round string) {
		for i, sample := range samples {
			h.source.commit(
				put(plainKey(sample), sample+round),
				put(hashField("h"+round+sample, sample), sample),
				put(zsetMember("z"+round+sample, sample), strconv.Itoa(i)),
				put(queueItem("q"+round+sample, 1), sample),
			)
		}
	}
	writeSamples("")
	h.syncAndCheck()
	writeSamples("2")
}

// largeValue sends a value that exceeds a NATS message, first in a COPY and then as a change.
func largeValue(h *harness) {
	large := strings.Repeat("large \xff", 200_000)
	h.source.commit(put(plainKey("before"), large))
	h.commitAndCheckEach(put(hashField("after", "f"), large))
}

// changesDuringCopy changes rows on both sides of the COPY cursor, and restarts the target
// and the master before the COPY has ended.
func changesDuringCopy(h *harness) {
	h.source.commit(
		put(hashField("h", "a"), "1"),
		put(hashField("h", "b"), "1"),
		put(hashField("h", "c"), "1"),
		put(plainKey("k"), "1"),
		put(queueItem("q", 1), "a"),
		put(queueItem("q", 2), "b"),
		put(queueItem("q", 3), "c"),
		put(zsetMember("z", "m"), "1"),
	)
	h.deliver(2) // The cursor is now in the middle of the hash.

	h.source.commit(
		del(hashField("h", "a")),
		del(hashField("h", "b")),
		put(hashField("h", "c"), "2"),
		put(hashField("g", "new"), "1"),
	)
	h.deliver(0)
	h.restartTarget()
	h.deliver(4) // The cursor is now in the middle of the queue.

	h.source.openEpoch()
	h.source.commit(
		del(queueItem("q", 1)),
		put(queueItem("q", 4), "d"),
		del(plainKey("k")),
	)
	h.deliver(1)
	h.restartTarget()
}

// staleRows deletes rows during a gap. The target never gets those deletes, and must
// remove the rows because the next COPY lacks them.
func staleRows(h *harness) {
	h.source.commit(
		put(plainKey("gone"), "1"),
		withDeadline(put(plainKey("stays"), "1")),
		put(hashField("h", "gone"), "1"),
		put(hashField("h", "stays"), "1"),
		put(hashField("all gone", "f"), "1"),
		put(zsetMember("z", "gone"), "1"),
		put(queueItem("q", 1), "a"),
		put(queueItem("q", 2), "b"),
	)
	h.syncAndCheck()

	h.source.causeGap()
	h.source.commit(
		del(plainKey("gone")),
		put(plainKey("stays"), "2"),
		del(hashField("h", "gone")),
		del(hashField("all gone", "f")),
		del(zsetMember("z", "gone")),
		del(queueItem("q", 1)),
	)
	h.deliver(1)
	h.restartTarget()
	h.syncAndCheck()

	// The last COPY brings no rows at all.
	h.source.causeGap()
	h.source.commit(
		del(plainKey("stays")),
		del(hashField("h", "stays")),
		del(queueItem("q", 2)),
	)
}

// anotherDataset replaces the source with one in which a name has another type.
func anotherDataset(h *harness) {
	h.commitAndCheckEach(
		put(plainKey("old"), "1"),
		put(hashField("both", "f"), "1"),
	)
	h.source = newModelSource(2)
	h.source.commit(put(plainKey("both"), "2"))
}

// mirroredDataset sends what only a mirrored dataset has.
func mirroredDataset(h *harness) {
	h.source.mirrored = true
	// The COPY has tombstones and a tally among its rows.
	h.source.commit(
		del(plainKey("tombstone")),
		del(queueItem("q", 1)),
		mirroredIncrement(plainKey("n"), 5),
		put(queueItem("q", 2), "x"),
		put(queueItem("q", 9), "x"),
	)
	h.commitAndCheckEach(
		// A delete may name a row that the target never had.
		del(plainKey("never there")),
		del(hashField("never", "there")),
		del(queueItem("q", 3)),
		del(queueItem("no queue", 1)),

		// An item may arrive twice, or be added to or removed from the middle of a queue.
		put(queueItem("q", 5), "middle"),
		put(queueItem("q", 5), "middle"),
		put(queueItem("q", 4), "x"),
		del(queueItem("q", 4)),

		mirroredIncrement(plainKey("n"), 8),
		mirroredIncrement(hashField("h", "n"), -1),
		mirroredIncrement(zsetMember("z", "n"), 3),
	)
}
