package sidecar

import (
	"context"
	"maps"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// A checker compares the copy with SSDB by ordinary reads, while the session goes on
// applying the stream. It works a page at a time, so its memory does not grow with
// the size of the store. One checker serves one check, on one goroutine.
//
// check_schedule.go decides when a check runs. compareAll lists its stages.
type checker struct {
	ctx      context.Context
	follower *Follower
	session  *session
	conn     *ssdbConn

	// repairs makes the check correct the differences, and not only report them.
	repairs bool
	// sample limits the check to the first page of each type, and the rows that
	// changed last.
	sample bool
	// upstreamIsSSDBJet is copied from the applier, so that it can be read without the lock.
	upstreamIsSSDBJet bool

	// suspects has SSDB's stored keys of the rows that seemed to differ, and
	// suspectBytes estimates the size of their values. See check_suspects.go.
	suspects     map[string]struct{}
	suspectBytes int
	// longKeys has the keys found in SSDB that are too long for our store, until they
	// are saved among the quirks.
	longKeys [][]byte

	report   Report
	observer Observer
	// undelivered has the differences that the observer has not been given yet.
	undelivered []Difference
}

// A Report says what a check found.
type Report struct {
	// Rows is the number of rows that were read from SSDB.
	Rows int64
	// Different is the number of Differences, and First is the first of them.
	Different int64
	First     Difference
}

// A Difference is a row that is missing, left over, or not the same as in SSDB. A
// queue that differs makes a single Difference, with the key of its first item.
type Difference struct {
	Key binlog.Key
	// Reason describes the difference, as in "missing here".
	Reason string
}

// An Observer receives the progress and the findings of a Verify. Either function
// may be nil.
type Observer struct {
	// Progress is called with the fraction of the check that is done, from 0 to 1.
	Progress     func(done float64)
	OnDifference func(Difference)
}

// runCheck waits until no other check of the session runs, and then calls fn with a
// checker that has a connection of its own. The check is cancelled when ctx or the
// session ends.
func (f *Follower) runCheck(ctx context.Context, s *session, fn func(*checker) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopWatching := context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })
	defer stopWatching()

	select {
	case s.checkSlot <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer f.finishCheck(s)

	conn, _, err := f.upstream.dial(ctx)
	if err == nil {
		defer conn.close()
		err = fn(&checker{ctx: ctx, follower: f, session: s, conn: conn, suspects: map[string]struct{}{}})
	}
	if err != nil && ctx.Err() != nil {
		// Cancelling closes the connection, so err only says that a read failed.
		return context.Cause(ctx)
	}
	return err
}

// finishCheck removes what a check has left in the applier, and lets the next check
// run. Probes that repair stay, because their queues must go on withholding pops.
func (f *Follower) finishCheck(s *session) {
	f.mu.Lock()
	f.applier.watched = nil
	maps.DeleteFunc(f.applier.probes, func(_ string, p *queueProbe) bool { return !p.repairs })
	f.mu.Unlock()
	<-s.checkSlot
}

// compareAll compares the rows of every type, and adds what it finds to the report.
func (c *checker) compareAll() error {
	c.follower.mu.Lock()
	c.upstreamIsSSDBJet = c.follower.applier.upstreamIsSSDBJet
	c.follower.mu.Unlock()

	stages := []func() error{
		c.catchUp,
		c.compareQueues,
		c.comparePlainKeys,
		c.compareHashes,
		c.compareSortedSets,
		c.compareRecentChanges,
		c.recheckSuspects,
	}
	for i, stage := range stages {
		if err := stage(); err != nil {
			return err
		}
		c.deliverDifferences()
		if c.observer.Progress != nil {
			c.observer.Progress(float64(i+1) / float64(len(stages)))
		}
	}
	return nil
}

// catchUp blocks until the copy has every write that an earlier read from SSDB can
// have seen.
//
// It waits for max_seq twice, because SSDB skips the record of a write whose row has
// been deleted since. Say max_seq is 10, record 10 sets k, and record 12 deletes it.
// At seq 11 we are past 10 and still have an older k. The second max_seq covers the
// delete. The pause after each wait lets max_seq catch up with what reads can see.
func (c *checker) catchUp() error {
	c.deliverDifferences()

	f := c.follower
	for range 2 {
		maxSeq, err := c.conn.requireBinlog()
		if err != nil {
			return err
		}
		if err := f.await(c.ctx, func() bool { return f.applier.Seq >= maxSeq }); err != nil {
			return err
		}
		sleep(c.ctx, maxSeqDelay)
	}
	return nil
}

// addDifference counts a difference, and queues it for the observer.
func (c *checker) addDifference(key binlog.Key, how string) {
	difference := Difference{Key: key, Reason: how}
	c.report.Different++
	if c.report.First.Key == nil {
		c.report.First = difference
	}
	if c.observer.OnDifference != nil {
		c.undelivered = append(c.undelivered, difference)
	}
}

// deliverDifferences gives the queued differences to the observer. That may be slow,
// so Follower.mu must not be held.
func (c *checker) deliverDifferences() {
	for _, difference := range c.undelivered {
		c.observer.OnDifference(difference)
	}
	c.undelivered = nil
}
