package source

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// publisher is the goroutine that writes the stream. It drives the machine: it performs
// each action on the store or on NATS, and reports the outcome as the next event.
//
// The machine chooses the next action, and replay_decision.go has the rule for each commit
// group of a replay. The publisher still decides these things itself:
//   - Which errors end Run: a lost lease (drawTerm) and a failure to lead (lead).
//   - That any reply to the probe means a rival, and any error means none (anotherSourceAnswers).
//   - That a stream counts as not found after a reconnect (checkStream).
//   - Whether a commit group is large, and whether it fits in the stream (publisher_send.go).
//   - A new term's ids, each request's timeout, and how a replay fetches its messages.
//   - That the store steps down after a panic (run).
type publisher struct {
	*Source
	machine     *machine
	server      *requestServer
	reconnector transport.Reconnector

	// leading says that Leader.Lead has succeeded, and StepDown has not been called since.
	leading bool
	// stream is the one that inspectStream opened last.
	stream *transport.Stream
	// storeChanged is closed once the state that readStore gave is outdated.
	storeChanged <-chan struct{}
	// messages are the parts of the commit group that was packed last.
	messages [][]byte
	capacity streamCapacity

	// startChecks sets these two.
	checkTicker  *time.Ticker
	connectionID uint64
}

func newPublisher(s *Source, server *requestServer) *publisher {
	return &publisher{
		Source: s,
		server: server,
		machine: newMachine(machineConfig{
			feed:            s.conn.String(),
			relay:           s.config.Leader == nil,
			leased:          s.config.Lease != nil,
			strict:          s.config.Strict,
			prompt:          s.config.Prompt,
			takeover:        s.config.Takeover,
			mirrored:        s.config.Mirrored,
			predecessor:     s.config.Predecessor,
			takeoverTimeout: s.takeoverTimeout,
		}),
	}
}

// run steps the machine until it stops, and returns the error for Source.Run.
func (p *publisher) run(ctx context.Context) error {
	p.checkTicker = time.NewTicker(p.machine.config.checkPeriod())
	defer p.checkTicker.Stop()
	// The machine steps down before it exits. This stops the store's writes after a panic too.
	defer p.stepDown()

	outcome := event{kind: started}
	for {
		outcome.env = environment{
			now:          time.Now(),
			shuttingDown: ctx.Err() != nil,
			override:     p.override.Load(),
			handover:     p.handover.Load(),
		}
		actions := p.machine.step(&outcome)

		last := len(actions) - 1
		for i := range last {
			p.applyEffect(&actions[i])
		}
		request := &actions[last]
		if request.kind == exit {
			return request.err
		}
		outcome = p.performRequest(ctx, request)
	}
}

func (p *publisher) applyEffect(a *action) {
	switch a.kind {
	case setPhase:
		p.setPhase(a.phase, a.err)
	case setReady:
		p.setReady()
	case logWarning:
		p.log.Warn(a.message, a.args...)
	case sendHeartbeat:
		p.sendHeartbeat(false)
	case stepDown:
		p.stepDown()
	case stopServer:
		p.server.unsubscribe()
	case clearOverride:
		p.override.Store(false)
	case recordPromotion:
		p.mu.Lock()
		p.promotedAt = time.Now()
		p.mu.Unlock()
	case startChecks:
		p.checkTicker.Reset(p.machine.config.checkPeriod())
		p.connectionID = p.conn.ConnectionID()
	case recordAck:
		p.acks.add(a.position, a.streamSeq)
	case forgetAcks:
		p.acks.forgetRecent()
	case confirmOwnership:
		p.acks.confirmOwnership(a.time)
	default:
		panic(fmt.Sprintf("source: action %d is not an effect", a.kind))
	}
}

func (p *publisher) performRequest(ctx context.Context, a *action) event {
	switch a.kind {
	case readStore:
		store, changed := p.config.Log.Watch()
		p.storeChanged = changed
		return event{kind: storeRead, store: store}
	case awaitStore:
		return p.awaitStore(ctx)
	case inspectStream:
		return p.inspectStream(ctx, a.probeRival, a.readTailTime)
	case locatePosition:
		return p.locatePosition(ctx, a.store)
	case replayStream:
		return p.replayStream(ctx, a.store, a.streamSeq, a.position)
	case drawTerm:
		return p.drawTerm(a.term)
	case leadTerm:
		return p.lead(a.term)
	case leadNewTerm:
		return p.lead(p.completeTerm(a.term))
	case startServer:
		if err := p.server.subscribe(p.stream.Subjects); err != nil {
			return failure(p.conn.Explain(err))
		}
		return event{kind: serverStarted}
	case packLog:
		return p.packLog(ctx, a.header, a.position, a.time)
	case packCommit:
		return p.pack(ctx, a.header, [][]byte{a.commit.Append(nil)})
	case recordGap:
		p.acks.addGap(a.gap)
		return event{kind: gapRecorded, store: p.storeState()}
	case appendPart:
		return p.appendPart(ctx, a.part)
	case awaitWork:
		return p.awaitWork(ctx)
	case checkStream:
		return p.checkStream(ctx)
	case sleep:
		if !transport.Sleep(ctx, retryInterval) {
			return failure(ctx.Err())
		}
		return event{kind: retryDue}
	default:
		panic(fmt.Sprintf("source: action %d is not a request", a.kind))
	}
}

func failure(err error) event { return event{kind: failed, err: err} }

func (p *publisher) awaitStore(ctx context.Context) event {
	select {
	case <-p.storeChanged:
		return event{kind: woken}
	case <-ctx.Done():
		return failure(ctx.Err())
	}
}

func (p *publisher) awaitWork(ctx context.Context) event {
	select {
	case <-p.storeChanged:
		return event{kind: woken}
	case <-p.wakeup:
		if p.acks.ownershipCheckWanted() {
			return event{kind: checkRequested}
		}
		return event{kind: woken}
	case <-p.checkTicker.C:
		return event{kind: ticked}
	case <-ctx.Done():
		return failure(ctx.Err())
	}
}

// drawTerm checks the lease first, because a node that was paused after it won the
// lease must not depose its successor.
func (p *publisher) drawTerm(term Term) event {
	if p.config.Lease != nil {
		if err := p.config.Lease(); err != nil {
			return failure(&FencedError{Reason: err.Error()})
		}
	}
	return event{kind: termDrawn, term: p.completeTerm(term)}
}

// completeTerm gives a term a random epoch, and the store's dataset or else a random one.
func (p *publisher) completeTerm(term Term) Term {
	term.Dataset = cmp.Or(p.storeState().Dataset, binlog.DatasetID(randomNonZero()))
	term.Epoch = binlog.Epoch(randomNonZero())
	return term
}

func randomNonZero() uint64 { return rand.Uint64() | 1 }

func (p *publisher) lead(term Term) event {
	if err := p.config.Leader.Lead(term); err != nil {
		return failure(leadError{err})
	}
	p.leading = true
	return event{kind: storeLeads, term: term}
}

func (p *publisher) stepDown() {
	if p.leading {
		p.leading = false
		p.config.Leader.StepDown()
	}
}
