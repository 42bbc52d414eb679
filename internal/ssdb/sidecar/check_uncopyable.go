package sidecar

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has what checks do about data that cannot be copied (see uncopyable.go).
// They record such data, report them, and notice when an operator has repaired them.

// Broken queues are read again after rescanInterval. If the last reading was slow,
// the pause is rescanPauseFactor times as long as that took, to limit the load on SSDB.
const (
	rescanInterval    = time.Second
	rescanPauseFactor = 20
)

// watchBrokenQueues reads the broken queues again from time to time until the session
// ends, to see whether they have been repaired in SSDB.
func (f *Follower) watchBrokenQueues(s *session) error {
	pause := rescanInterval
	for sleep(s.ctx, pause) {
		f.mu.Lock()
		due := len(f.applier.quirks.Broken) > 0 && f.applier.Checked && s.verified
		f.mu.Unlock()
		if !due {
			continue
		}

		began := time.Now()
		// After any other failure the queues still count as broken, so the next pass
		// tries again.
		if err := f.runCheck(s.ctx, s, (*checker).rescanBrokenQueues); errors.Is(err, errCopyAgain) {
			return err
		}
		pause = max(rescanInterval, rescanPauseFactor*time.Since(began))
	}
	return nil
}

// rescanBrokenQueues probes each broken queue. A probe of unknown size begins with a
// full scan, which ends in either recordBrokenQueue or recordRepairedQueue.
func (c *checker) rescanBrokenQueues() error {
	f := c.follower
	f.mu.Lock()
	for _, name := range f.applier.brokenQueues() {
		f.applier.probes[name] = newProbeOfUnknownSize(name, false)
	}
	f.mu.Unlock()
	return c.runProbes()
}

// recordBrokenQueue stops probing a queue that contradicts itself in SSDB. The change
// is saved at the end of the round. Follower.mu must be held.
func (c *checker) recordBrokenQueue(name string, reason brokenQueueError) {
	a := c.follower.applier
	delete(a.probes, name)
	a.setBroken(name, string(reason))
}

// recordRepairedQueue handles a broken queue that is consistent again in SSDB. Our
// copy of it may differ in any way, so it gets a probe that repairs. Follower.mu must
// be held.
func (c *checker) recordRepairedQueue(name string) error {
	f := c.follower
	f.log.Info("a broken queue has been repaired in SSDB", "queue", name)
	return f.write(func(tx *engine.Tx) error {
		local, size := queueRange(&tx.View, []byte(name))
		f.applier.probes[name] = newProbe(name, local, size, true)
		f.applier.Checked = false
		f.applier.setBroken(name, "")
		return nil
	})
}

// saveLongKeys records the long keys that the check has found in SSDB. The stream is
// not enough for that, since it lacks the keys that were written without being logged.
func (c *checker) saveLongKeys() error {
	keys := c.longKeys
	if len(keys) == 0 {
		return nil
	}
	c.longKeys = nil

	f := c.follower
	return f.withLock(func() error {
		return f.updateProgress(func() {
			for _, key := range keys {
				f.applier.setLongKey(key, true)
			}
		})
	})
}

// reportUncopyable adds each broken queue and long key to the check's differences.
func (c *checker) reportUncopyable() {
	f := c.follower
	f.mu.Lock()
	for _, name := range f.applier.brokenQueues() {
		c.addDifference(itemKey([]byte(name), format.FirstIndex), "the queue is broken in SSDB")
	}
	for _, description := range slices.Sorted(maps.Values(f.applier.quirks.LongKeys)) {
		// A long key does not fit in a binlog.Key, so only the description names it.
		c.addDifference(binlog.KVKey(nil), "missing here: "+description)
	}
	f.mu.Unlock()

	c.deliverDifferences()
}
