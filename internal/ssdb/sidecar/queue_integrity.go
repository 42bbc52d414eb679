package sidecar

import (
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// An integrityCheck finds out whether a queue contradicts itself within SSDB. It does
// no I/O, and adds its reads to the rounds of the queue's probe.
//
// SSDB stores a queue's size, its two end pointers and its items as separate rows,
// and ssdb-repair can lose any of them. For example, qsize may answer 3 while qslice,
// which stops at the first missing item, returns only one. No copy can equal such a
// queue, so it is reported as broken.
type integrityCheck struct {
	// size is SSDB's latest answer to qsize. Before the first, it is the size of our copy.
	size int64
	// scanning says that all of SSDB's queue must be read before the probe may begin,
	// since the probe would take a gap in SSDB for a difference, and try to repair it.
	scanning bool
	// nextOffset is where that full scan goes on.
	nextOffset int64
	rounds     int
}

// A brokenQueueError says how a queue in SSDB contradicts itself.
type brokenQueueError string

func (e brokenQueueError) Error() string { return string(e) }

// plan returns the reads that the check needs besides those of the probe.
func (ic *integrityCheck) plan(probeReads []*queueRead, pageSize int64) (reads []*queueRead) {
	if !slices.ContainsFunc(probeReads, (*queueRead).isSize) {
		reads = append(reads, newSizeRead())
	}

	// The next two reads reveal an end that is not where the size says. Counted from the
	// front, there must be nothing after the last item. Counted from the back, the first
	// item must exist.
	reachesPastEnd := func(read *queueRead) bool { return read.offset == 0 && read.count > ic.size }
	if !slices.ContainsFunc(probeReads, reachesPastEnd) {
		reads = append(reads, &queueRead{offset: ic.size, count: min(edgeItems, pageSize)})
	}
	if ic.size > 0 {
		reads = append(reads, &queueRead{offset: -ic.size, count: 1})
	}

	// The full scan, too, reads one item past the end.
	for page := 0; ic.scanning && page < pagesPerRound && ic.nextOffset <= ic.size; page++ {
		count := min(pageSize, ic.size-ic.nextOffset+1)
		reads = append(reads, &queueRead{offset: ic.nextOffset, count: count})
		ic.nextOffset += count
	}
	return reads
}

// evaluate takes a round's replies, and the operations that the stream brought during
// that round. It returns a brokenQueueError only for a reply that those operations
// cannot explain.
func (ic *integrityCheck) evaluate(reads []*queueRead, ops []queueOp) error {
	sizeRead := reads[slices.IndexFunc(reads, (*queueRead).isSize)]
	ic.size = max(sizeRead.size, 0)
	ic.rounds++
	// A scan takes at least two rounds, because the first round's reads of the ends
	// were based on the size of our copy, and not on SSDB's.
	if ic.rounds > 1 && ic.nextOffset >= ic.size {
		ic.scanning = false
	}

	var frontPops, backPops int64
	for _, op := range ops {
		switch op.command {
		case format.QPopFront:
			frontPops++
		case format.QPopBack:
			backPops++
		}
	}
	// Each operation can change the size by one, and also shift the offsets by one.
	tolerance := 2 * int64(len(ops))

	for _, read := range reads {
		got := int64(len(read.items))
		// stoppedAt is the offset of the first item that SSDB did not return.
		stoppedAt := read.offset + got

		// The item at that offset must exist if it is well within the size, and too far
		// from the read's end to have been popped while SSDB was reading.
		var mustExist bool
		if read.origin() == frontEnd {
			mustExist = stoppedAt+tolerance < ic.size && frontPops <= stoppedAt
		} else {
			mustExist = -read.offset+tolerance <= ic.size && backPops < -stoppedAt
		}

		switch {
		case got < read.count && mustExist:
			return brokenQueueError(fmt.Sprintf("SSDB counts %d items, but has none at offset %d", ic.size, stoppedAt))
		case got > 0 && read.origin() == frontEnd && stoppedAt > ic.size+tolerance:
			return brokenQueueError(fmt.Sprintf("SSDB counts %d items, but has more", ic.size))
		}
	}
	return nil
}
