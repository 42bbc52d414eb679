package role

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// TestRandomRuns runs many nodes from their start to their exit. A model of the daemon's driver
// picks the result of each action at random, and sends requests at random moments. It checks that
//
//   - no Stop or `slaveof` is lost, and no state but Stopped is entered after a Stop;
//   - the queue of actions is never empty, and no result is rejected;
//   - each caller is answered exactly once;
//   - `promote` is accepted only while a role is being served;
//   - a member leads only with the lease, and gives up the lease and its group before it exits.
//
// A failure prints the seed and all that happened in that run.
func TestRandomRuns(t *testing.T) {
	const runs = 20_000
	allFlags := []Flags{{}, {ReplicaOf: true}, {Mirror: true}, {Upstream: true}, {Failover: true}}

	for seed := range uint64(runs) {
		flags := allFlags[seed%uint64(len(allFlags))]
		driver := modelDriver{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), machine: New(flags)}
		driver.run()
	}
}

var errInjected = errors.New("injected failure")

// modelDriver imitates roleDriver and roleState of package daemon. What it does for each action
// is in random_actions_test.go.
type modelDriver struct {
	t       *testing.T
	seed    uint64
	random  *rand.Rand
	machine Machine
	// history holds the events and the performed actions, for the report of a failure.
	history []any

	queue []Action
	// interrupted says that the context of the actions in the queue is cancelled.
	interrupted bool

	serving, holdsLease, inGroup bool

	stopSent bool
	callers  []*countingCaller
	// slaveof, if not nil, is the caller of the last `slaveof`, unless its discard has begun.
	slaveof *countingCaller
	// surveying, if not nil, is a promotion that has passed CheckPromote and is not yet sent.
	surveying *PromotionApproved
}

type countingCaller struct{ answers int }

func (c *countingCaller) Answer(error) { c.answers++ }

func (d *modelDriver) run() {
	d.maybeRequest()
	d.advance(Start{})
	for {
		d.maybeRequest()
		d.require(len(d.queue) > 0, "the queue of actions is empty")
		if exit, ok := d.queue[0].(Exit); ok {
			d.checkExit(exit)
			return
		}
		d.performNext()
	}
}

func (d *modelDriver) performNext() {
	action := d.queue[0]
	d.queue = d.queue[1:]
	d.history = append(d.history, action)

	result := d.perform(action)
	if _, failed := result.(Failed); failed {
		for _, dropped := range d.queue {
			if answer, ok := dropped.(Answer); ok {
				answer.Caller.Answer(errInjected)
			}
		}
		d.queue = nil
	}
	if result != nil {
		d.advance(result)
	}
}

// advance reports a result. The actions that follow have a new context, so an earlier Interrupt
// does not reach them: the Machine must remember the request itself.
func (d *modelDriver) advance(result Event) {
	d.require(len(d.queue) == 0, "an action with a result was not the last of its list")
	d.interrupted = false
	d.serving = false
	d.queue = d.step(result)
	if slices.Contains(d.queue, Action(DiscardFirstCopy{})) {
		d.slaveof = nil
	}
}

// send gives the Machine a request or a report of progress.
func (d *modelDriver) send(event Event) {
	for _, action := range d.step(event) {
		switch a := action.(type) {
		case Interrupt:
			d.interrupted = true
		case Answer:
			a.Caller.Answer(a.Err)
		default:
			d.require(false, "an event that is not a result gave an action that only the driver can perform")
		}
	}
}

func (d *modelDriver) step(event Event) []Action {
	d.history = append(d.history, event)
	tenure := d.machine.Tenure()
	actions := d.machine.Step(event)
	if d.stopSent && d.machine.Tenure() != tenure {
		d.require(d.machine.State() == Stopped, "a state was entered after a Stop")
	}
	return actions
}

// maybeRequest is a moment at which a command can arrive, or the node can be closed.
func (d *modelDriver) maybeRequest() {
	// CheckSlaveof refuses every node that has a role flag.
	takesSlaveof := d.machine.flags == Flags{}

	switch {
	case d.oneIn(40) && !d.stopSent:
		d.stopSent = true
		d.send(Stop{})
	case d.oneIn(20) && takesSlaveof:
		d.slaveof = d.newCaller()
		d.send(Slaveof{d.slaveof})
	case d.oneIn(20) && takesSlaveof:
		d.slaveof = d.newCaller()
		d.send(SlaveofNoOne{d.slaveof})
	case d.oneIn(3):
		d.continuePromote()
	}
}

// continuePromote takes the next of a promotion's two steps. Anything can happen between them.
func (d *modelDriver) continuePromote() {
	if approved := d.surveying; approved != nil {
		d.surveying = nil
		approved.Caller = d.newCaller()
		d.send(*approved)
		return
	}

	method, _ := d.machine.CheckPromote(PromoteRequest{Store: Store{Readable: true, Complete: true}})
	d.require(method == "" || d.serving, "promote was accepted between two roles")
	if method == TakeOverFeed {
		d.surveying = &PromotionApproved{Tenure: d.machine.Tenure(), Terms: Terms{Override: d.oneIn(2)}}
	}
}

// checkNoRequestLost is called where an Activity could run for ever if it were not interrupted.
func (d *modelDriver) checkNoRequestLost() {
	if !d.interrupted {
		d.require(!d.stopSent, "a Stop was lost")
		d.require(d.slaveof == nil || d.slaveof.answers > 0, "a slaveof was lost")
	}
}

func (d *modelDriver) checkExit(exit Exit) {
	d.require(!errors.Is(exit.Err, errUnexpectedResult), "a result was rejected")
	d.require(exit.Err != nil || d.stopSent, "the node exited without a Stop or an error")
	d.require(!d.holdsLease, "the lease was not released")
	d.require(!d.inGroup, "the group was not left")
	for _, caller := range d.callers {
		d.require(caller.answers == 1, "a caller was not answered exactly once")
	}
}

func (d *modelDriver) newCaller() *countingCaller {
	caller := &countingCaller{}
	d.callers = append(d.callers, caller)
	return caller
}

func (d *modelDriver) oneIn(n int) bool { return d.random.IntN(n) == 0 }

func (d *modelDriver) require(ok bool, problem string) {
	if ok {
		return
	}
	var history strings.Builder
	for _, entry := range d.history {
		fmt.Fprintf(&history, "\n%T%+v", entry, entry)
	}
	d.t.Fatalf("seed %d, flags %+v, state %s: %s%s", d.seed, d.machine.flags, d.machine.State(), problem, &history)
}
