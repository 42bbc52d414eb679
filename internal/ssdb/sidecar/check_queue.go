package sidecar

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	itemsPerPage = 1024
	// A round of probes ends at about this many reads or bytes.
	roundReads = 8192
	roundBytes = 16 << 20
	// coarseReads share one window in a probe's first round, which is all that
	// a quiet queue needs.
	coarseReads = 128
)

func (c *checker) queues() error {
	f := c.follower
	f.mu.Lock()
	var after string
	if c.mends {
		after = f.applier.trusted
	}
	f.mu.Unlock()
	for {
		// These are left from a check that failed, or did not fit the stream.
		if err := c.runProbes(); err != nil || after == lastName {
			return err
		}
		names, through, err := c.theirNames("qlist", after)
		if err != nil {
			return err
		}
		if after == "" && !c.native {
			// SSDB takes the empty name for a queue, but leaves it out of qlist.
			names = append(names, "")
		}
		// A queue in this range that we lack at this moment is empty in SSDB too,
		// so it may take pops from here on.
		err = f.withLock(func() (err error) {
			if names, after, err = c.withOurNames(binlog.Queue, names, after, through); err != nil {
				return err
			}
			return c.startProbes(names, after)
		})
		if err != nil {
			return err
		}
		if c.sample {
			after = lastName
		}
	}
}

func (c *checker) startProbes(names []string, through string) error {
	r := c.follower.applier
	err := c.follower.eng.ReadLatest(func(v *engine.View) error {
		for _, name := range names {
			if ours, size := ends(v, []byte(name)); r.probes[name] == nil && !r.isBroken([]byte(name)) {
				r.probes[name] = newProbe(name, ours, size, c.mends)
			}
		}
		return nil
	})
	if c.mends && err == nil {
		r.trusted = through
	}
	return err
}

func itemsOf(v *engine.View, name string) itemReader {
	return func(within indexRange, each func(int64, []byte) bool) error {
		ours, _ := ends(v, []byte(name))
		if within = within.intersect(ours); within.len() > 0 {
			after := format.ItemKey([]byte(name), uint64(within.first-1))
			through := format.ItemKey([]byte(name), uint64(within.last))
			v.ScanRows(after, through, false, func(row binlog.Row) bool { return each(int64(row.Key.Index()), row.Value) })
		}
		return v.Err()
	}
}

type plan struct {
	probe *queueProbe
	// reads are the probe's own, and all has those of its inspection too.
	reads, all []*queueRead
}

// runProbes runs rounds until no probe is left.
func (c *checker) runProbes() error {
	for {
		plans, err := c.planRound()
		if err != nil || len(plans) == 0 {
			return err
		}
		if err := c.readRound(plans); err != nil {
			return err
		}
		if err := c.catchUp(); err != nil {
			return err
		}
		if err := c.follower.withLock(func() error { return c.judgeRound(plans) }); err != nil {
			return err
		}
	}
}

func (c *checker) planRound() (plans []plan, err error) {
	c.follower.mu.Lock()
	defer c.follower.mu.Unlock()
	c.session.doing = checking
	err = c.follower.eng.Read(func(v *engine.View) error {
		var reads, size int64
		for name, p := range c.follower.applier.probes {
			if reads >= roundReads || size >= roundBytes {
				break
			}
			from := int64(0)
			if len(p.todo) > 0 {
				from = p.todo[0].first
			}
			// Our own items tell how many fit in a page.
			var items, total int64
			err := itemsOf(v, name)(indexRange{from, maxIndex}, func(_ int64, value []byte) bool {
				items, total = items+1, total+int64(len(value))+16
				return items < itemsPerPage && total < stepBytes/4
			})
			if err != nil {
				return err
			}
			average := total/max(items, 1) + 1
			width := min(max(stepBytes/4/average, 1), itemsPerPage)
			own := p.plan(width)
			all := slices.Concat(own, p.inspection.plan(own, width))
			plans = append(plans, plan{p, own, all})
			for _, r := range all {
				reads, size = reads+1, size+min(r.count, max(p.shape.size, p.inspection.size, 1))*average
			}
			if p.rounds > 2 {
				c.session.doing = fmt.Sprintf("checking the queue %q against SSDB", name)
			}
		}
		return nil
	})
	return plans, err
}

// readRound sends the reads with info between them, which gives their windows.
func (c *checker) readRound(plans []plan) error {
	requests := [][]string{infoRequest}
	reads := []*queueRead{nil}
	shared := 0
	for _, plan := range plans {
		for _, r := range plan.all {
			request := []string{"qsize", plan.probe.name}
			if r.count > 0 {
				request = []string{"qslice", plan.probe.name, strconv.FormatInt(r.offset, 10), strconv.FormatInt(r.offset+r.count-1, 10)}
			}
			requests, reads = append(requests, request), append(reads, r)
			shared++
			if plan.probe.rounds > 0 || shared == coarseReads {
				requests, reads, shared = append(requests, infoRequest), append(reads, nil), 0
			}
		}
	}
	requests, reads = append(requests, infoRequest), append(reads, nil)
	var from uint64
	var open []*queueRead
	return c.conn.ask(requests, func(i int, answer [][]byte) (err error) {
		r := reads[i]
		switch {
		case r == nil:
			to, ok := parseMaxSeq(answer)
			if !ok {
				return errNoSeq
			}
			for _, r := range open {
				r.at = seqWindow{from, to}
			}
			from = to
			open = open[:0]
			return nil
		case r.count > 0:
			for _, item := range answer {
				r.items = append(r.items, string(item))
			}
		case len(answer) == 1:
			r.size, err = strconv.ParseInt(string(answer[0]), 10, 64)
		default:
			err = errors.New("SSDB answered qsize without a size")
		}
		open = append(open, r)
		return err
	})
}

// judgeRound runs under f.mu, so the moves and the store stand still.
func (c *checker) judgeRound(plans []plan) error {
	r := c.follower.applier
	for _, plan := range plans {
		p := plan.probe
		if r.probes[p.name] != p {
			continue
		}
		err := c.judgePlan(plan)
		if why, broken := errors.AsType[brokenQueue](err); broken {
			c.markBroken(p.name, why)
		} else if err != nil {
			return err
		}
	}
	if !r.oddsChanged {
		return nil
	}
	return c.follower.write(func(*engine.Tx) error { return nil })
}

func (c *checker) judgePlan(plan plan) error {
	r := c.follower.applier
	p := plan.probe
	swept := p.inspection.sweeping
	if err := p.inspect(plan.all); err != nil {
		return err
	}
	if swept {
		if !p.inspection.sweeping && r.isBroken([]byte(p.name)) {
			return c.markRepaired(p.name)
		}
		return nil
	}
	err := c.follower.eng.Read(func(v *engine.View) error { return p.judge(plan.reads, itemsOf(v, p.name)) })
	gaveUp := !p.mends && errors.Is(err, errCopyAgain)
	if err != nil && !gaveUp {
		// What it has learnt is void, and its pops must stay held.
		r.probes[p.name] = newProbe(p.name, indexRange{}, -1, p.mends)
		return err
	}
	if err := c.mendQueue(p); err != nil {
		return err
	}
	if gaveUp {
		p.wrong++
	}
	if p.done() || gaveUp || c.sample && !p.mends && p.sized {
		delete(r.probes, p.name)
		c.report.Rows += max(p.shape.size, 0)
		if p.mends == c.mends && p.wrong > 0 {
			c.differs(format.ItemKey([]byte(p.name), uint64(p.shape.span().first)), fmt.Sprintf("%d of the queue's items differ", p.wrong))
		}
	}
	return nil
}
