package mirror_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// A schedule is one way for all the pairs to run.
type schedule struct {
	// firstStampedLater has the first master see a fast clock beforehand, so that
	// the earlier command gets the later stamp.
	firstStampedLater bool
	// secondMergesFirst says which master is the first to hear of the other's command.
	secondMergesFirst bool
}

// The single server runs each pair on four rows, whose names end in these. To
// reverse a pair, it holds the first command back until just after the second.
const (
	inOrder        = "/in order"
	reversed       = "/reversed"
	writesInOrder  = "/writes in order"
	writesReversed = "/writes reversed"
)

// run runs all the pairs side by side, on two mirrors and on a single server.
func (s schedule) run(t *testing.T, pairs []*pair) {
	c := newCluster(t, 2)
	a := c.masters[0]
	b := c.masters[1]
	syncAll(a, b)
	onA := c.connect(a.store)
	onB := c.connect(b.store)
	single := c.connect(c.singleServer())
	moveClockTo := func(second time.Duration) { c.nowNanos.Store(single.began.Add(second * time.Second).UnixNano()) }

	for _, p := range pairs {
		onA.send(p.start.shared, p.name)
		for _, suffix := range []string{inOrder, reversed, writesInOrder, writesReversed} {
			single.send(p.start.shared+";"+p.start.onA+";"+p.start.onB, p.name+suffix)
		}
	}
	onA.flush()
	single.flush()
	syncAll(a, b)
	for _, p := range pairs {
		onA.send(p.start.onA, p.name)
	}
	onA.flush()
	moveClockTo(1)
	for _, p := range pairs {
		onB.send(p.start.onB, p.name)
	}
	onB.flush()
	syncAll(a, b)

	if s.firstStampedLater {
		a.skew.Store(int64(maxSkew * 2 / 3))
		a.set("stamped by a fast clock", "v")
		a.skew.Store(0)
	}
	moveClockTo(firstSecond)
	for i, did := range onA.sendEach(pairs, func(p *pair) pairCommand { return p.first }) {
		p := pairs[i]
		p.firstSaw = did.saw
		p.firstBecame = did.became
		single.send(p.first.command, p.name+inOrder)
		single.send(p.firstBecame, p.name+writesInOrder)
	}
	single.flush()

	moveClockTo(secondSecond)
	for i, did := range onB.sendEach(pairs, func(p *pair) pairCommand { return p.second }) {
		p := pairs[i]
		p.secondSaw = did.saw
		p.secondBecame = did.became
		single.send(p.second.command, p.name+inOrder)
		single.send(p.secondBecame, p.name+writesInOrder)
		single.send(p.second.command+";"+p.first.command, p.name+reversed)
		single.send(p.secondBecame+";"+p.firstBecame, p.name+writesReversed)
	}
	single.flush()

	if s.secondMergesFirst {
		b.pull(a)
	}
	syncAll(a, b)
	if !slices.EqualFunc(a.rows(nil, true, math.MaxInt), b.rows(nil, true, math.MaxInt), binlog.Row.Equal) {
		t.Error("the mirrors hold different rows")
	}
	for _, p := range pairs {
		end := func(suffix string) outcome { return single.outcome(p.key(p.name + suffix)) }
		p.merged = onA.outcome(p.key(p.name))
		p.orders = []outcome{end(inOrder), end(reversed)}
		p.ordersOfWrites = []outcome{end(writesInOrder), end(writesReversed)}
	}
}

// An effect is what a command found on its own master, and the plain write that it became.
type effect struct {
	saw    outcome
	became string
}

// sendEach sends one move of each pair.
func (c *client) sendEach(pairs []*pair, pick func(*pair) pairCommand) []effect {
	effects := make([]effect, len(pairs))
	for i, p := range pairs {
		effects[i].saw = c.outcome(p.key(p.name))
		c.send(pick(p).command, p.name)
	}
	c.flush()
	for i, p := range pairs {
		m := pick(p)
		after := c.outcome(p.key(p.name))
		if m.becomes == "" {
			effects[i].became = m.command
		} else if after != effects[i].saw {
			effects[i].became = strings.Replace(m.becomes, " R", " "+after.value, 1)
		}
	}
	return effects
}
