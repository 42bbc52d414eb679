package sidecar

import (
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file compares queues with SSDB. It gives each queue a queueProbe, which makes
// the decisions, and runs many probes together in rounds. In each round the probes
// plan their reads, the reads are sent to SSDB, the copy catches up with the stream,
// and the probes evaluate the replies.

// compareQueues probes every queue that either side has, a page of names at a time.
func (c *checker) compareQueues() error {
	// A repairing check that failed earlier in this session goes on where it stopped.
	var after string
	if c.repairs {
		c.follower.mu.Lock()
		after = c.follower.applier.popsAllowedThrough
		c.follower.mu.Unlock()
	}

	for {
		// On the first pass this runs the probes that a failed check has left, and those
		// that scheduleQueueRepair has added.
		if err := c.runProbes(); err != nil || after == afterAllNames {
			return err
		}

		through, err := c.startProbesAfter(after)
		if err != nil {
			return err
		}
		after = through
		if c.sample {
			after = afterAllNames
		}
	}
}

// startProbesAfter starts probes for the next page of queues, and returns the end of
// the range of names that the page covers.
func (c *checker) startProbesAfter(after string) (through string, err error) {
	names, through, err := c.listRemoteNames("qlist", after)
	if err != nil {
		return "", err
	}
	if after == "" && !c.upstreamIsSSDBJet {
		// SSDB accepts a queue with the empty name, but leaves it out of qlist.
		names = append(names, "")
	}

	err = c.follower.withLock(func() (err error) {
		names, through, err = c.addLocalNames(binlog.Queue, names, after, through)
		if err != nil {
			return err
		}
		if err := c.startProbes(names); err != nil {
			return err
		}

		// Each queue that we hold in this range now has a probe that withholds its pops.
		// A queue that we lack at this moment is empty in SSDB too, so its pops are
		// right from here on. This is why the local names are read under the lock.
		if c.repairs {
			c.follower.applier.popsAllowedThrough = through
		}
		return nil
	})
	return through, err
}

// startProbes gives each named queue a probe, unless it has one already or is known
// to be broken. Follower.mu must be held.
func (c *checker) startProbes(names []string) error {
	a := c.follower.applier
	return c.follower.eng.ReadLatest(func(v *engine.View) error {
		for _, name := range names {
			local, size := queueRange(v, []byte(name))
			if a.probes[name] == nil && !a.isBroken([]byte(name)) {
				a.probes[name] = newProbe(name, local, size, c.repairs)
			}
		}
		return nil
	})
}

// runProbes runs rounds until no probe is left.
func (c *checker) runProbes() error {
	for {
		plans, err := c.planRound()
		if err != nil || len(plans) == 0 {
			return err
		}
		if err := c.sendReads(plans); err != nil {
			return err
		}
		// The probes must know every operation that the reads can have seen.
		if err := c.catchUp(); err != nil {
			return err
		}
		if err := c.follower.withLock(func() error { return c.evaluateRound(plans) }); err != nil {
			return err
		}
	}
}

// evaluateRound gives each probe the replies to its reads. Follower.mu must be held,
// so that neither the store nor the probes' lists of operations change meanwhile.
func (c *checker) evaluateRound(plans []probePlan) error {
	a := c.follower.applier
	for _, plan := range plans {
		name := plan.probe.name
		if a.probes[name] != plan.probe {
			// scheduleQueueRepair has replaced the probe during this round.
			continue
		}

		err := c.evaluatePlan(plan)
		if reason, broken := errors.AsType[brokenQueueError](err); broken {
			c.recordBrokenQueue(name, reason)
		} else if err != nil {
			return err
		}
	}

	if !a.quirksChanged {
		return nil
	}
	// Every write saves the quirks, even one that changes nothing else.
	return c.follower.updateProgress(func() {})
}

// evaluatePlan advances one probe by a round, and removes it if it has finished.
func (c *checker) evaluatePlan(plan probePlan) error {
	a := c.follower.applier
	p := plan.probe

	wasScanning := p.integrity.scanning
	if err := p.checkIntegrity(plan.allReads); err != nil {
		return err
	}
	if wasScanning {
		// The probe itself has had no reads yet, since it waits for the full scan.
		if !p.integrity.scanning && a.isBroken([]byte(p.name)) {
			return c.recordRepairedQueue(p.name)
		}
		return nil
	}

	err := c.follower.eng.Read(func(v *engine.View) error {
		return p.evaluate(plan.probeReads, localItems(v, p.name))
	})
	// If only a COPY could repair the queue, a probe that only compares has its answer.
	gaveUp := !p.repairs && errors.Is(err, errCopyAgain)
	if err != nil && !gaveUp {
		// What the probe has learned is void. Replace it and do not just remove it,
		// because the queue must go on withholding its pops.
		a.probes[p.name] = newProbeOfUnknownSize(p.name, p.repairs)
		return err
	}
	if gaveUp {
		p.wrongItems++
	}

	if p.repairs {
		if err := c.repairQueue(p); err != nil {
			return err
		}
	}

	// A sample stops once it has compared the size and the first page of items.
	sampled := c.sample && !p.repairs && p.sizeKnown
	if p.done() || gaveUp || sampled {
		c.finishProbe(p)
	}
	return nil
}

// finishProbe removes a probe, and adds its result to the report.
func (c *checker) finishProbe(p *queueProbe) {
	delete(c.follower.applier.probes, p.name)
	c.report.Rows += max(p.state.size, 0)

	// A check that only compares also runs the repairing probes that it finds. Their
	// queues are right by now, so they must not make it report a divergence.
	if p.repairs == c.repairs && p.wrongItems > 0 {
		front := itemKey([]byte(p.name), p.state.indexes().first)
		c.addDifference(front, fmt.Sprintf("%d of the queue's items differ", p.wrongItems))
	}
}

// localItems returns a reader of the items of one local queue.
func localItems(v *engine.View, name string) itemReader {
	return func(within indexRange, visit func(index int64, value []byte) bool) error {
		local, _ := queueRange(v, []byte(name))
		within = within.intersect(local)
		if within.len() > 0 {
			after := itemKey([]byte(name), within.first-1)
			through := itemKey([]byte(name), within.last)
			v.ScanRows(after, through, false, func(row binlog.Row) bool {
				return visit(int64(row.Key.Index()), row.Value)
			})
		}
		return v.Err()
	}
}
