package sidecar

import (
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// A brokenQueue says how a queue in SSDB contradicts itself.
type brokenQueue string

func (b brokenQueue) Error() string { return string(b) }

// An inspection looks for a queue whose size, ends and items disagree within
// SSDB, as ssdb-repair can leave them. No copy can equal such a queue. It does no
// I/O, and goes along with the rounds of a probe.
type integrityCheck struct {
	// size is SSDB's last answer, and before that the size of our copy.
	size int64
	// sweeping says that all of SSDB's queue is to be read before the probe begins,
	// since a probe would take a gap for a difference and try to mend it. The sweep
	// goes on at the offset next.
	sweeping bool
	next     int64
	rounds   int
}

// plan returns the reads that are needed besides those of the probe.
func (in *integrityCheck) plan(probed []*queueRead, width int64) (reads []*queueRead) {
	if !slices.ContainsFunc(probed, func(r *queueRead) bool { return r.count == 0 }) {
		reads = append(reads, &queueRead{})
	}
	// These two show an end that is not where the size says.
	if !slices.ContainsFunc(probed, func(r *queueRead) bool { return r.offset == 0 && r.count > in.size }) {
		reads = append(reads, &queueRead{offset: in.size, count: min(edgeItems, width)})
	}
	if in.size > 0 {
		reads = append(reads, &queueRead{offset: -in.size, count: 1})
	}
	for page := 0; in.sweeping && page < roundPages && in.next <= in.size; page++ {
		count := min(width, in.size-in.next+1)
		reads = append(reads, &queueRead{offset: in.next, count: count})
		in.next += count
	}
	return reads
}

// judge takes a round's answers, and the moves that the stream brought during it.
// It returns a brokenQueue only for an answer that those moves cannot explain.
func (in *integrityCheck) judge(reads []*queueRead, moves []queueOp) error {
	in.size = max(reads[slices.IndexFunc(reads, func(r *queueRead) bool { return r.count == 0 })].size, 0)
	in.rounds++
	// The first round's reads of the ends were aimed by our size, not by SSDB's.
	if in.rounds > 1 && in.next >= in.size {
		in.sweeping = false
	}
	var frontPops, backPops int64
	for _, m := range moves {
		switch m.command {
		case format.QPopFront:
			frontPops++
		case format.QPopBack:
			backPops++
		}
	}
	// A move can change the size, and also shift what an offset means.
	slack := 2 * int64(len(moves))
	for _, r := range reads {
		got := int64(len(r.items))
		end := r.offset + got
		gapFromFront := r.offset >= 0 && frontPops <= end && end+slack < in.size
		gapFromBack := r.offset < 0 && backPops < -end && slack-r.offset <= in.size
		switch {
		case got < r.count && (gapFromFront || gapFromBack):
			return brokenQueue(fmt.Sprintf("SSDB counts %d items, but has none at offset %d", in.size, end))
		case got > 0 && r.offset >= 0 && end > in.size+slack:
			return brokenQueue(fmt.Sprintf("SSDB counts %d items, but has more", in.size))
		}
	}
	return nil
}
