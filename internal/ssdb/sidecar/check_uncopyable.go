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

const (
	// Broken queues are read again after inspectEvery, or after inspectRest times as
	// long as the last reading took if that is longer.
	inspectEvery = time.Second
	inspectRest  = 20
)

// awaitRepairs reads the broken queues again from time to time, until the link ends.
func (f *Follower) awaitRepairs(l *session) error {
	for pause := inspectEvery; sleep(l.ctx, pause); {
		f.mu.Lock()
		due := len(f.applier.quirks.Broken) > 0 && f.applier.Checked && l.verified
		f.mu.Unlock()
		if !due {
			continue
		}
		began := time.Now()
		// Any other failure leaves the queues marked, and the next turn tries again.
		if err := f.check(l.ctx, l, (*checker).inspectBroken); errors.Is(err, errCopyAgain) {
			return err
		}
		pause = max(inspectEvery, inspectRest*time.Since(began))
	}
	return nil
}

func (c *checker) inspectBroken() error {
	c.follower.mu.Lock()
	for _, name := range c.follower.applier.brokenNames() {
		c.follower.applier.probes[name] = newProbe(name, indexRange{}, -1, false)
	}
	c.follower.mu.Unlock()
	return c.runProbes()
}

// markBroken gives up on a queue. The change is stored at the end of the round.
func (c *checker) markBroken(name string, why brokenQueue) {
	delete(c.follower.applier.probes, name)
	c.follower.applier.setBroken(name, string(why))
}

// markRepaired has a queue mended that is sound in SSDB again.
func (c *checker) markRepaired(name string) error {
	r := c.follower.applier
	c.follower.log.Info("a broken queue has been repaired in SSDB", "queue", name)
	return c.follower.write(func(tx *engine.Tx) error {
		ours, size := ends(&tx.View, []byte(name))
		r.probes[name] = newProbe(name, ours, size, true)
		r.Checked = false
		r.setBroken(name, "")
		return nil
	})
}

// storeLongKeys makes flaws of the long keys that a page has met. The stream
// names only those that SSDB has logged.
func (c *checker) storeLongKeys() error {
	keys := c.longKeys
	if len(keys) == 0 {
		return nil
	}
	c.longKeys = nil
	return c.follower.withLock(func() error {
		return c.follower.write(func(*engine.Tx) error {
			for _, key := range keys {
				c.follower.applier.setLongKey(key, true)
			}
			return nil
		})
	})
}

// reportFlaws adds the flaws to the differences that a check has found.
func (c *checker) reportFlaws() {
	c.follower.mu.Lock()
	for _, name := range c.follower.applier.brokenNames() {
		c.differs(format.ItemKey([]byte(name), format.FirstIndex), "the queue is broken in SSDB")
	}
	for _, text := range slices.Sorted(maps.Values(c.follower.applier.quirks.LongKeys)) {
		c.differs(binlog.KVKey(nil), "missing here: "+text)
	}
	c.follower.mu.Unlock()
	c.tell()
}
