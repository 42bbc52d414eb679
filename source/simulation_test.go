package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	simulatedDataset = 7
	// requestDuration is how far the clock advances during each request.
	requestDuration = 10 * time.Microsecond
)

// simulation takes the publisher's place in the scenarios. It answers the machine's
// requests from a store and a stream that are plain values.
type simulation struct {
	t       *testing.T
	machine *machine
	trace   strings.Builder
	// waitingFor is the request at which the last run ended, or nil before the first.
	waitingFor *action
	wakeWith   eventKind
	now        time.Time
	env        environment

	store     State
	log       []binlog.Commit // The commits are kept without their changes.
	leading   bool
	nextEpoch binlog.Epoch

	messages []simulatedMessage // Message n of the stream is messages[n-1].
	expired  int                // How many of them have aged out.
	created  time.Time
	// knownLast is the message that must be the stream's last for an append to succeed.
	knownLast   int
	packed      wire.Header
	packedParts int

	// The scenario sets these; see simulation.change.
	nextParts                   int
	nextTooLarge                bool
	hasRival, loseAck, diskFull bool
	disconnected, reconnected   bool
	failServer                  bool
	leaseErr, leadErr           error
	beforeAppend, afterRead     []string
}

func newSimulation(t *testing.T) *simulation {
	start := time.Unix(1000, 0)
	return &simulation{
		t:         t,
		machine:   newMachine(machineConfig{feed: "main", takeoverTimeout: takeoverTimeout}),
		wakeWith:  woken,
		now:       start,
		created:   start,
		store:     State{Node: thisNode},
		nextEpoch: 0xb,
	}
}

// run steps the machine until it waits or exits, and returns the trace.
func (s *simulation) run() string {
	const maxSteps = 200
	s.trace.Reset()
	outcome := s.endWait()
	for range maxSteps {
		outcome.env = s.env
		outcome.env.now = s.now
		actions := s.machine.step(&outcome)

		request := actions[len(actions)-1]
		for _, effect := range actions[:len(actions)-1] {
			s.applyEffect(effect)
			s.record(describeAction(effect, s.now))
		}
		if slices.Contains([]actionKind{awaitStore, awaitWork, sleep, exit}, request.kind) {
			s.waitingFor = &request
			s.record(describeAction(request, s.now))
			return s.trace.String()
		}

		description := describeAction(request, s.now)
		outcome = s.perform(request)
		s.now = s.now.Add(requestDuration)
		if request.kind != readStore {
			s.record(description + " -> " + describeEvent(outcome))
		}
	}
	s.t.Fatalf("the machine never waits:\n%s", &s.trace)
	return ""
}

func (s *simulation) record(line string) {
	fmt.Fprintf(&s.trace, "%s: %s\n", stateNames[s.machine.state], line)
}

// endWait returns the event with which a run begins.
func (s *simulation) endWait() event {
	wakeWith := s.wakeWith
	s.wakeWith = woken
	switch {
	case s.waitingFor == nil:
		return event{kind: started}
	case s.waitingFor.kind == exit:
		s.t.Fatal("the machine has stopped")
	case s.env.shuttingDown:
		return failure(context.Canceled)
	case s.waitingFor.kind == sleep:
		s.now = s.now.Add(retryInterval)
		return event{kind: retryDue}
	}
	return event{kind: wakeWith}
}

func (s *simulation) applyEffect(a action) {
	switch {
	case a.kind >= readStore:
		s.t.Fatalf("the request %s is not the last action of its step", actionNames[a.kind])
	case a.kind == stepDown:
		s.leading = false
	case a.kind == clearOverride:
		s.env.override = false
	case a.kind == startChecks:
		s.reconnected = false
	}
}

func (s *simulation) perform(a action) event {
	if s.disconnected && (a.kind == inspectStream || a.kind == checkStream) {
		return failure(errUnreachable)
	}
	switch a.kind {
	case readStore:
		outcome := event{kind: storeRead, store: s.store}
		s.changeOnce(&s.afterRead)
		return outcome
	case inspectStream:
		return s.inspect(a.probeRival, a.readTailTime)
	case locatePosition:
		index := slices.IndexFunc(s.messages[s.expired:], func(m simulatedMessage) bool {
			return m.Contains(s.store.Position)
		})
		return event{kind: positionLocated, found: index >= 0, streamSeq: uint64(s.expired + index + 1)}
	case replayStream:
		return s.replay(a.streamSeq, a.position)
	case drawTerm:
		if s.leaseErr != nil {
			return failure(&FencedError{Reason: s.leaseErr.Error()})
		}
		return event{kind: termDrawn, term: s.completeTerm(a.term)}
	case leadTerm:
		return s.lead(a.term)
	case leadNewTerm:
		return s.lead(s.completeTerm(a.term))
	case startServer:
		if s.failServer {
			s.failServer = false
			return failure(errors.New("cannot subscribe"))
		}
		return event{kind: serverStarted}
	case packLog:
		return s.packLog(a)
	case packCommit:
		return s.pack(a.header, a.commit.Prev, a.commit.End, 1, true)
	case recordGap:
		return event{kind: gapRecorded, store: s.store}
	case appendPart:
		return s.appendPart(a.part)
	case checkStream:
		return event{kind: streamChecked, found: !s.reconnected, stream: s.streamInfo(), began: s.now}
	}
	s.t.Fatalf("the effect %s is the last action of its step", actionNames[a.kind])
	return event{}
}

// changeOnce applies a line that the scenario has put off, if there is one.
func (s *simulation) changeOnce(pending *[]string) {
	if line := *pending; line != nil {
		*pending = nil
		s.change(line)
	}
}

func (s *simulation) loadStore(head binlog.Position) {
	start := at(head.Epoch, 0)
	s.store.Checkpoint = binlog.Checkpoint{Dataset: simulatedDataset, Position: start, Cursor: binlog.EndKey()}
	s.store.History = binlog.History{start}
	s.store.Oldest = start
	s.log = nil
	for seq := range head.Seq {
		s.commit(at(head.Epoch, seq+1))
	}
}

func (s *simulation) write(changes uint64) {
	if !s.leading && !s.machine.config.relay {
		s.t.Fatal("the store takes no writes")
	}
	for range changes {
		s.commit(at(s.store.Position.Epoch, s.store.Position.Seq+1))
	}
}

func (s *simulation) commit(end binlog.Position) {
	if end.Epoch != s.store.Position.Epoch {
		s.store.History = s.store.History.Extend(at(end.Epoch, s.store.Position.Seq))
	}
	s.log = append(s.log, binlog.Commit{Prev: s.store.Position, End: end})
	s.store.Position = end
}

func (s *simulation) completeTerm(term Term) Term {
	term.Dataset = cmp.Or(s.store.Dataset, simulatedDataset)
	term.Epoch = s.nextEpoch
	s.nextEpoch++
	return term
}

func (s *simulation) lead(term Term) event {
	if s.leadErr != nil {
		return failure(leadError{s.leadErr})
	}
	s.leading = true
	s.store.Dataset = term.Dataset
	s.store.Mirrored = s.store.Mirrored || s.machine.config.mirrored
	s.store.Cursor = binlog.EndKey()
	s.commit(at(term.Epoch, s.store.Position.Seq))
	return event{kind: storeLeads, term: term}
}

// packLog packs the commits after a position that end in one epoch, as wire.Pack does.
func (s *simulation) packLog(a action) event {
	if a.time.After(s.now) {
		s.now = a.time
	}
	if a.position == s.store.Position {
		return event{kind: logEmpty, began: s.now}
	}

	first := slices.IndexFunc(s.log, func(c binlog.Commit) bool { return c.Prev == a.position })
	if first < 0 || a.position.Seq < s.store.Oldest.Seq {
		return event{kind: logTrimmed, store: s.store, began: s.now}
	}
	end := s.log[first].End
	for _, c := range s.log[first:] {
		if c.End.Epoch == end.Epoch {
			end = c.End
		}
	}

	return s.pack(a.header, a.position, end, max(s.nextParts, 1), !s.nextTooLarge)
}

func (s *simulation) pack(header wire.Header, prev, end binlog.Position, parts int, fits bool) event {
	s.packed = header
	s.packed.Prev = prev
	s.packed.End = end
	s.packedParts = parts
	group := packedGroup{prev: prev, end: end, parts: parts, large: parts > 1, fits: fits}
	return event{kind: groupPacked, group: group, began: s.now}
}
