package mirror_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// schedule is one timing with which the pairs of pairs_test.go are run.
type schedule struct {
	// firstStampedLater runs the first master's clock ahead beforehand, so that the earlier
	// command gets the later stamp.
	firstStampedLater bool
	// secondMergesFirst says that the second master is the first to merge the other's command.
	secondMergesFirst bool
}

// The single server runs each pair on four rows, whose names have these suffixes. It runs
// the commands in both orders, and so too the plain writes that they became on the
// mirrors. To reverse a pair, it delays the first command until just after the second.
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

	// Bring each row to its starting state.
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

	// Send the first commands to a, and later the second ones to b, with no merge in between.
	if s.firstStampedLater {
		a.skew.Store(int64(maxSkew * 2 / 3))
		a.set("stamped by a fast clock", "v")
		a.skew.Store(0)
	}
	moveClockTo(firstSecond)
	for i, effect := range onA.sendEach(pairs, func(p *pair) pairCommand { return p.first }) {
		p := pairs[i]
		p.firstSaw = effect.saw
		p.firstBecame = effect.became
		single.send(p.first.command, p.name+inOrder)
		single.send(p.firstBecame, p.name+writesInOrder)
	}
	single.flush()

	moveClockTo(secondSecond)
	for i, effect := range onB.sendEach(pairs, func(p *pair) pairCommand { return p.second }) {
		p := pairs[i]
		p.secondSaw = effect.saw
		p.secondBecame = effect.became
		single.send(p.second.command, p.name+inOrder)
		single.send(p.secondBecame, p.name+writesInOrder)
		single.send(p.second.command+";"+p.first.command, p.name+reversed)
		single.send(p.secondBecame+";"+p.firstBecame, p.name+writesReversed)
	}
	single.flush()

	// Merge, and record how each row has ended.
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

// sendEach sends one command of each pair, the one that pick chooses, and returns their effects.
func (c *client) sendEach(pairs []*pair, pick func(*pair) pairCommand) []effect {
	effects := make([]effect, len(pairs))
	for i, p := range pairs {
		effects[i].saw = c.outcome(p.key(p.name))
		c.send(pick(p).command, p.name)
	}
	c.flush()
	for i, p := range pairs {
		sent := pick(p)
		after := c.outcome(p.key(p.name))
		if sent.becomes == "" {
			effects[i].became = sent.command
		} else if after != effects[i].saw {
			effects[i].became = strings.Replace(sent.becomes, " R", " "+after.value, 1)
		}
	}
	return effects
}
