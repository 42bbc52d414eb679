package sidecar

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// namesPerPage hashes, queues or sorted sets are checked together.
const namesPerPage = 1024

// Report is what a check found.
type Report struct {
	// Rows were read from SSDB, and Different were wrong, missing or left over.
	Rows, Different int64
	First           Difference
}

// A Difference is a row that is not as in SSDB. A queue makes one, with the key
// of its front.
type Difference struct {
	Key binlog.Key
	How string
}

// An Observer hears how a Verify goes. Either function may be nil.
type Observer struct {
	Progress     func(done float64)
	OnDifference func(Difference)
}

func (c *checker) differs(key binlog.Key, how string) {
	c.report.Different++
	if c.report.First.Key == nil {
		c.report.First = Difference{key, how}
	}
	if c.observer.OnDifference != nil {
		c.untold = append(c.untold, Difference{key, how})
	}
}

// tell calls the observer, which may be slow, outside the lock.
func (c *checker) tell() {
	for _, d := range c.untold {
		c.observer.OnDifference(d)
	}
	c.untold = nil
}

// A check holds the copy against SSDB with ordinary reads, while the stream goes
// on. Its memory is bounded by a page, whatever the store holds.
type checker struct {
	ctx      context.Context
	follower *Follower
	session  *session
	conn     *ssdbConn
	// mends puts differences right. sample reads only the first page of each kind,
	// and the rows that changed last.
	mends, sample bool
	native        bool // as in replica

	suspects     map[string]struct{} // SSDB's stored keys
	suspectBytes int
	longKeys     [][]byte // keys of SSDB that are too long for our store
	report       Report
	observer     Observer
	untold       []Difference
}

// check runs fn with a connection of its own, when it is its turn.
func (f *Follower) check(ctx context.Context, l *session, fn func(*checker) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.ctx, func() { cancel(context.Cause(l.ctx)) })()
	select {
	case l.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() {
		f.mu.Lock()
		f.applier.touched = nil
		maps.DeleteFunc(f.applier.probes, func(_ string, p *queueProbe) bool { return !p.mends })
		f.mu.Unlock()
		<-l.turn
	}()
	m, _, err := f.upstream.dial(ctx)
	if err == nil {
		defer m.close()
		err = fn(&checker{ctx: ctx, follower: f, session: l, conn: m, suspects: map[string]struct{}{}})
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// settle does the check that the copy needs. A sample will do only while SSDB's
// history is known to be unbroken, and its log has not proved wrong.
func (c *checker) settle() error {
	f := c.follower
	f.mu.Lock()
	c.mends = f.applier.needsRepair
	if f.applier.native {
		// An ssdbjet can go back in time without a restart.
		c.session.unbroken = c.session.unbroken && c.session.verified
	}
	c.sample = !c.mends && c.session.unbroken && f.applier.Addr == f.upstream.Addr
	c.session.verified = false
	f.mu.Unlock()
	began := time.Now()
	if err := c.all(); err != nil {
		return err
	}
	if !c.sample {
		f.log.Info("checked the copy against SSDB", "rows", c.report.Rows, "different", c.report.Different, "took", time.Since(began).Round(time.Millisecond))
	}
	if !c.mends && c.report.Different > 0 {
		if err := c.conclude(); err != nil {
			return err
		}
	}
	return f.withLock(func() error {
		return f.write(func(*engine.Tx) error {
			r := f.applier
			if !c.sample {
				r.Addr = f.upstream.Addr
				c.session.unbroken = true
			}
			r.needsRepair, r.Checked = false, len(r.probes) == 0
			r.Complete = r.Complete || r.Checked
			c.session.verified = r.Addr == f.upstream.Addr
			return nil
		})
	})
}

// conclude records the outcome of a check that did not mend.
func (c *checker) conclude() error {
	var diverged string
	if c.report.Different > 0 {
		diverged = fmt.Sprintf("the copy differs from SSDB at %.200s (%s), though SSDB's log shows no gap; "+
			"if SSDB was restored, repaired or run with `binlog: no` on purpose, run `ssdbjet resync`", c.report.First.Key, c.report.First.How)
		c.follower.log.Error(diverged)
	}
	return c.follower.withLock(func() error {
		return c.follower.write(func(*engine.Tx) error {
			if diverged != "" && c.follower.applier.Diverged == "" {
				c.follower.applier.OutOfSyncCount++
			}
			c.follower.applier.Diverged = diverged
			return nil
		})
	})
}

func (c *checker) all() error {
	c.follower.mu.Lock()
	c.native = c.follower.applier.native
	c.follower.mu.Unlock()
	parts := []func() error{c.catchUp, c.queues, c.keys, c.hashes, c.sortedSets, c.recent, c.judgeSuspects}
	for i, part := range parts {
		if err := part(); err != nil {
			return err
		}
		c.tell()
		if c.observer.Progress != nil {
			c.observer.Progress(float64(i+1) / float64(len(parts)))
		}
	}
	return nil
}

// catchUp returns once the copy has every write that an earlier read can have
// seen. It looks twice: SSDB skips a write whose row it has deleted since, and
// that delete may lie beyond the first look.
func (c *checker) catchUp() error {
	c.tell()
	for range 2 {
		seq, err := c.conn.logged()
		if err != nil {
			return err
		}
		if err := c.follower.await(c.ctx, func() bool { return c.follower.applier.Seq >= seq }); err != nil {
			return err
		}
		sleep(c.ctx, seqDelay)
	}
	return nil
}

// theirNames returns SSDB's next page of names, and the last name that it covers.
func (c *checker) theirNames(list, after string) (names []string, through string, err error) {
	err = c.conn.ask([][]string{{list, after, "", strconv.Itoa(namesPerPage)}}, func(_ int, answer [][]byte) error {
		for _, name := range answer {
			names = append(names, string(name))
		}
		return nil
	})
	through = lastName
	if len(names) == namesPerPage {
		through = names[namesPerPage-1]
	}
	return names, through, err
}

// lastName sorts after every name of SSDB's.
var lastName = string(slices.Repeat([]byte{0xff}, 256))

// withOurNames adds our names to such a page, which it may have to shorten.
func (c *checker) withOurNames(t binlog.Type, names []string, after, through string) ([]string, string, error) {
	n := 0
	err := c.follower.eng.Read(func(v *engine.View) error {
		v.ScanNames(t, engine.Range{From: engine.Above([]byte(after)), Below: engine.Above([]byte(through))}, func(name []byte, _ int64) bool {
			names = append(names, string(name))
			n++
			if n == 2*namesPerPage {
				through = string(name)
			}
			return n < 2*namesPerPage
		})
		return nil
	})
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name > through }), through, err
}

// eachName calls page with the names that either side has of a type.
func (c *checker) eachName(t binlog.Type, list string, page func(names []string) error) error {
	for after := ""; after != lastName; {
		names, through, err := c.theirNames(list, after)
		if err == nil {
			names, after, err = c.withOurNames(t, names, after, through)
		}
		if err == nil {
			err = page(names)
		}
		if err != nil || c.sample {
			return err
		}
	}
	return nil
}
