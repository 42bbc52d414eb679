package sidecar

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file collects the reads that the queue probes want in one round, and sends
// them to SSDB in one pipeline.

const (
	// A page of a queue has at most itemsPerPage items, and about itemPageBytes bytes.
	// itemOverhead is added to the size of each item.
	itemsPerPage  = 1024
	itemPageBytes = stepBytes / 4
	itemOverhead  = 16

	// A round takes no further probe once it has this many reads, or expects this many bytes.
	maxRoundReads = 8192
	maxRoundBytes = 16 << 20

	// In a probe's first round, up to readsPerWindow reads share one seqWindow. That is
	// precise enough for an idle queue. In later rounds each read gets its own.
	readsPerWindow = 128

	// slowProbeRounds is the number of rounds after which the status names the queue.
	slowProbeRounds = 2
)

// A probePlan is what is read from SSDB for one queue in one round.
type probePlan struct {
	probe *queueProbe
	// probeReads are the probe's own reads. allReads adds those of its integrityCheck.
	probeReads, allReads []*queueRead
}

// planRound plans the reads of as many probes as fit in a round.
func (c *checker) planRound() (plans []probePlan, err error) {
	f := c.follower
	f.mu.Lock()
	defer f.mu.Unlock()

	c.session.checkStatus = statusChecking
	err = f.eng.Read(func(v *engine.View) error {
		var roundReads int
		var roundBytes int64
		for name, p := range f.applier.probes {
			if roundReads >= maxRoundReads || roundBytes >= maxRoundBytes {
				break
			}
			itemBytes, err := averageItemBytes(v, p)
			if err != nil {
				return err
			}

			pageSize := min(max(itemPageBytes/itemBytes, 1), itemsPerPage)
			probeReads := p.plan(pageSize)
			allReads := slices.Concat(probeReads, p.integrity.plan(probeReads, pageSize))
			plans = append(plans, probePlan{probe: p, probeReads: probeReads, allReads: allReads})

			queueSize := max(p.state.size, p.integrity.size, 1)
			roundReads += len(allReads)
			for _, read := range allReads {
				roundBytes += min(read.count, queueSize) * itemBytes
			}
			if p.rounds > slowProbeRounds {
				c.session.checkStatus = fmt.Sprintf("checking the queue %q against SSDB", name)
			}
		}
		return nil
	})
	return plans, err
}

// averageItemBytes estimates the size of the items that a probe will read next, from
// a page of our own items at the same position. The result is at least 1.
func averageItemBytes(v *engine.View, p *queueProbe) (int64, error) {
	within := indexRange{0, maxIndex}
	if len(p.pending) > 0 {
		within.first = p.pending[0].first
	}

	var items, total int64
	readLocal := localItems(v, p.name)
	err := readLocal(within, func(_ int64, value []byte) bool {
		items++
		total += int64(len(value)) + itemOverhead
		return items < itemsPerPage && total < itemPageBytes
	})
	return total/max(items, 1) + 1, err
}

// sendReads sends the reads of a round, and stores SSDB's replies in them. Requests
// for info go between the reads, and the max_seq before and after a read is its window.
func (c *checker) sendReads(plans []probePlan) error {
	requests, reads := interleaveInfo(plans)

	var windowStart uint64
	var inWindow []*queueRead
	return c.conn.pipeline(requests, func(i int, reply [][]byte) error {
		if read := reads[i]; read != nil {
			inWindow = append(inWindow, read)
			return storeReply(read, reply)
		}

		maxSeq, ok := parseMaxSeq(reply)
		if !ok {
			return errNoMaxSeq
		}
		for _, read := range inWindow {
			read.window = seqWindow{from: windowStart, to: maxSeq}
		}
		windowStart = maxSeq
		inWindow = inWindow[:0]
		return nil
	})
}

// interleaveInfo returns the requests of a round, and the read that each of them
// serves. For a request for info, that read is nil.
func interleaveInfo(plans []probePlan) (requests [][]string, reads []*queueRead) {
	readsSinceInfo := 0
	addInfo := func() {
		requests = append(requests, infoRequest)
		reads = append(reads, nil)
		readsSinceInfo = 0
	}

	addInfo()
	for _, plan := range plans {
		for _, read := range plan.allReads {
			requests = append(requests, queueRequest(plan.probe.name, read))
			reads = append(reads, read)
			readsSinceInfo++
			if plan.probe.rounds > 0 || readsSinceInfo == readsPerWindow {
				addInfo()
			}
		}
	}
	addInfo()
	return requests, reads
}

func queueRequest(name string, read *queueRead) []string {
	if read.isSize() {
		return []string{"qsize", name}
	}
	last := read.offset + read.count - 1
	return []string{"qslice", name, strconv.FormatInt(read.offset, 10), strconv.FormatInt(last, 10)}
}

func storeReply(read *queueRead, reply [][]byte) (err error) {
	if !read.isSize() {
		for _, item := range reply {
			read.items = append(read.items, string(item))
		}
		return nil
	}
	if len(reply) != 1 {
		return errors.New("SSDB answered qsize without a size")
	}
	read.size, err = strconv.ParseInt(string(reply[0]), 10, 64)
	return err
}
