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
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const simulatedDataset = 7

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
	log       []binlog.Commit // without their changes
	leading   bool
	nextEpoch binlog.Epoch

	messages []simulatedMessage // message n of the stream is messages[n-1]
	expired  int                // how many of them have aged out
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
	leaseErr, leadErr           error
	beforeAppend                []string
}

type simulatedMessage struct {
	wire.Header
	// part counts from 0, and unfinished says that the group has more parts.
	part       int
	unfinished bool
	// readErr is what a replay gets in place of the message.
	readErr error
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
			s.record(effect, "")
		}
		if slices.Contains([]actionKind{awaitStore, awaitWork, sleep, exit}, request.kind) {
			s.waitingFor = &request
			s.record(request, "")
			return s.trace.String()
		}

		outcome = s.perform(request)
		if request.kind != readStore {
			s.record(request, " -> "+describeEvent(outcome))
		}
	}
	s.t.Fatalf("the machine never waits:\n%s", &s.trace)
	return ""
}

func (s *simulation) record(a action, outcome string) {
	fmt.Fprintf(&s.trace, "%s: %s%s\n", stateNames[s.machine.state], describeAction(a, s.now), outcome)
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
		return event{kind: storeRead, store: s.store}
	case inspectStream:
		return s.inspect(a.probeRival)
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
	s.store.Cursor = binlog.EndKey()
	s.commit(at(term.Epoch, s.store.Position.Seq))
	return event{kind: storeLeads, term: term}
}

func (s *simulation) replay(streamSeq uint64, tail binlog.Position) event {
	in := replayInput{dataset: s.store.Dataset, takeover: s.machine.config.takeover}
	for ; s.store.Position != tail; streamSeq++ {
		in.position = s.store.Position
		in.group, in.streamSeq, in.readErr = s.readMessage(streamSeq)

		step := in.decide()
		if step.err != nil {
			return failure(step.err)
		}
		if step.gap {
			return event{kind: replayEnded, found: false}
		}
		for _, c := range step.commits {
			s.commit(c.End)
		}
	}
	return event{kind: replayEnded, found: true}
}

// readMessage returns a message as a commit group, with one commit for each change.
func (s *simulation) readMessage(streamSeq uint64) (wire.CommitGroup, uint64, error) {
	if streamSeq > uint64(len(s.messages)) {
		return wire.CommitGroup{}, 0, errors.New("timeout")
	}
	message := s.messages[streamSeq-1]
	if message.readErr != nil {
		return wire.CommitGroup{}, streamSeq, message.readErr
	}

	group := wire.CommitGroup{Header: message.Header}
	for prev := message.Prev; prev != message.End; {
		end := at(message.End.Epoch, prev.Seq)
		if end == prev {
			end.Seq++ // only the commit that opens an epoch is empty
		}
		group.Commits = append(group.Commits, binlog.Commit{Prev: prev, End: end})
		prev = end
	}
	return group, streamSeq, nil
}

// packLog packs the commits after a position that end in one epoch, as wire.Pack does.
func (s *simulation) packLog(a action) event {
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

var errUnreachable = errors.New("cannot reach NATS")

func (s *simulation) appendPart(part int) event {
	if line := s.beforeAppend; line != nil {
		s.beforeAppend = nil
		s.change(line)
	}
	switch {
	case s.disconnected:
		return event{kind: sendFailed, err: errUnreachable}
	case s.diskFull:
		return event{kind: sendFailed, err: errors.New("the broker's disk is full")}
	case s.knownLast != len(s.messages):
		return event{kind: sendFailed, err: errors.New("wrong last sequence")}
	}

	s.messages = append(s.messages, simulatedMessage{Header: s.packed, part: part, unfinished: part+1 < s.packedParts})
	if s.loseAck {
		s.loseAck = false
		return event{kind: sendFailed, err: errors.New("timeout")}
	}
	s.knownLast++
	if part+1 == s.packedParts {
		s.nextParts = 1
		s.nextTooLarge = false
	}
	return event{kind: appended, streamSeq: uint64(s.knownLast), began: s.now}
}

func (s *simulation) streamInfo() streamInfo {
	return streamInfo{created: s.created, first: uint64(s.expired + 1), last: uint64(len(s.messages))}
}

func (s *simulation) inspect(probeRival bool) event {
	s.knownLast = len(s.messages)
	found := &inspection{
		stream:   s.streamInfo(),
		override: s.env.override,
		hasRival: probeRival && s.hasRival,
		hasTail:  len(s.messages) > s.expired,
		store:    s.store,
	}
	if found.hasTail {
		last := s.messages[len(s.messages)-1]
		found.tail = transport.Tail{
			Dataset: last.Dataset, Edition: last.Edition, Writer: last.Writer, Relayed: last.Relayed, Base: last.Base,
			Position: last.End, Next: uint64(len(s.messages) + 1),
		}
		if last.unfinished {
			found.tail.Position = last.Prev
			found.tail.Next = uint64(len(s.messages) - last.part)
		}
	}
	return event{kind: streamInspected, inspection: found}
}
