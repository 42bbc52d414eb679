package e2e

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// This file has the fault campaign's checks: no node reports SYNC with wrong data, and all nodes converge
// once the faults have ended.

// watermark records that a master had acknowledged count writes of a script by the time it reached seq.
// Any node at or beyond that seq must therefore hold at least count writes.
type watermark struct {
	script *writeScript
	seq    uint64
	count  int64
}

// watch repeatedly audits each node that can answer, for the given time.
func (c *faultCampaign) watch(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(min(250*time.Millisecond, time.Until(end))) {
		for _, m := range c.members {
			if f := c.active[m.name]; f == nil || f.kind == "failing disk" || f.kind == "resync" {
				c.audit(m)
			}
		}
		if c.active["tail"] == nil && !c.tail.running() {
			c.t.Error("tail has ended by itself")
		}
		if c.t.Failed() {
			c.t.FailNow()
		}
	}
}

func inSync(s daemon.Status) bool { return len(s.Following) > 0 && s.Following[0].State == sink.Sync }

// audit fails the test if a node reports SYNC with wrong data. The data must be exactly what its master
// held after some write, and that write must be at or beyond the node's position.
func (c *faultCampaign) audit(m *member) {
	if m.own != nil {
		count := m.own.acknowledged.Load()
		seq := m.status().Position.Seq
		c.watermarks = append(c.watermarks, watermark{script: m.own.writeScript, seq: seq, count: count})
	}

	before := m.status()
	if !inSync(before) {
		return
	}

	// The rows count only if the node was in SYNC for the whole time in which they were read.
	rows, err := m.follows.snapshot(m.redis)
	after := m.status()
	stayedInSync := inSync(after) && after.Following[0].OutOfSyncCount == before.Following[0].OutOfSyncCount
	if err != nil || !stayedInSync {
		return
	}

	count := m.follows.count(rows)
	link := before.Following[0]
	if diff := m.follows.diff(rows); diff != "" {
		c.t.Fatalf("%s says SYNC after write %d, but %s\n%+v", m.name, count, diff, link)
	}

	for _, w := range c.watermarks {
		if w.script == m.follows.writeScript && w.seq <= link.Position.Seq && count < w.count {
			c.t.Fatalf("%s says SYNC at %v with %d writes, but its master had %d by seq %d",
				m.name, link.Position, count, w.count, w.seq)
		}
	}
	c.audits++
}

// converge ends all faults and pauses the writers. Every node must then come to hold exactly the
// acknowledged writes, without an operator's help.
func (c *faultCampaign) converge() {
	for _, victim := range slices.Sorted(maps.Keys(c.active)) {
		c.endFault(victim)
	}
	c.writing.Lock()
	defer c.writing.Unlock()

	want := emptyContents()
	total := int64(0)
	for _, m := range c.members {
		if m.own == nil {
			continue
		}

		// A write may have lost its reply. One more acknowledged write reveals whether it was stored.
		known := m.own.acknowledged.Load()
		testkit.Eventually(c.t, func() string {
			m.own.sendNext(c.t, m.redis)
			return testkit.Unless(m.own.acknowledged.Load() > known+1, "%s takes no writes: %+v", m.name, m.status())
		})

		total += m.own.acknowledged.Load()
		rows := m.own.at(m.own.acknowledged.Load())
		maps.Copy(want.Keys, rows.Keys)
		maps.Copy(want.Hashes, rows.Hashes)
		maps.Copy(want.ZSets, rows.ZSets)
		maps.Copy(want.Queues, rows.Queues)
	}

	want.Keys[sharedCounter] = fmt.Sprint(total)
	began := time.Now()
	for _, m := range c.members {
		client := m.client()
		testkit.Eventually(c.t, func() string {
			if s := m.status(); !s.Healthy || m.follows != nil && !inSync(s) {
				return fmt.Sprintf("%s does not recover: %+v", m.name, s)
			}
			diff := testkit.ServedContents(c.t, client).Diff(want)
			return testkit.Unless(diff == "", "%s says SYNC, but %s", m.name, diff)
		})
		client.Close()
		m.contents() // This checks the containers' sizes against their rows.
	}
	testkit.Eventually(c.t, c.tailChecker.diffAcknowledged)
	c.t.Logf("all equal the model after %v", time.Since(began).Round(time.Millisecond))
}
