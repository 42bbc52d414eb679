package source

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the machine's states awaitingStore, attaching and replaying, which find
// the position to publish from. attach_decision.go has the rules that they apply.

// attachState is what the machine keeps between the events of an attach, and from one
// attach to the next.
type attachState struct {
	// input and stream belong to the attach that is under way.
	input  attachInput
	stream streamInfo

	// succeeded says that an attach has ended in catchingUp, so machine.stream is set.
	succeeded bool
	// replayMetGap says that the stream lacks commits between the store and the tail,
	// so that another replay would be of no use.
	replayMetGap bool
	// rewound becomes Term.Rewound of the next term.
	rewound bool
	// claimedEpochs are those that this source has tried to open in the stream. A tail
	// in one of them is its own, even if the acknowledgement was lost.
	claimedEpochs []binlog.Epoch
}

// attachIfStoreIsReady leaves awaitingStore, unless the store is still being copied.
func (m *machine) attachIfStoreIsReady() {
	newLeader := !m.config.relay && m.store.Dataset == 0
	ready := m.store.Complete() || newLeader
	if ready && !m.attach.succeeded && !m.leading {
		// Commits that left the log before this source began are not a gap of its making.
		m.cursor.tail = m.store.Oldest
	}

	switch {
	case ready:
		m.inspectStream()
	case m.config.relay:
		m.setPhase(Waiting, errors.New("this node's own COPY is not finished"))
		m.emit(action{kind: setReady})
		m.emit(action{kind: awaitStore})
	default:
		m.onFailure(leadError{errors.New("a store whose COPY is not finished cannot lead")})
	}
}

// takingOver reports whether Config.Takeover still applies. It is good for taking the
// feed once, and not for taking it back from a successor.
func (m *machine) takingOver() bool { return m.config.takeover && !m.ownedFeed }

func (m *machine) inspectStream() {
	m.state = attaching
	predecessor := m.config.predecessor
	m.emit(action{
		kind: inspectStream,
		// A source that is serving would answer its own probe.
		probeRival:   !m.serving && !m.takingOver(),
		readTailTime: !m.ownedFeed && predecessor != nil && !predecessor.Seen,
	})
}

func (m *machine) onStreamInspected(found *inspection) {
	m.attach.stream = found.stream
	m.attach.input = attachInput{
		store:          found.store,
		tail:           found.tail,
		hasTail:        found.hasTail,
		tailTime:       found.tailTime,
		hasRival:       found.hasRival,
		override:       found.override,
		leading:        m.leading,
		ownedFeed:      m.ownedFeed,
		editionChanged: m.attach.succeeded && m.cursor.edition != found.store.Edition,
		tailIsOwnClaim: slices.Contains(m.attach.claimedEpochs, found.tail.Position.Epoch),
		predecessor:    m.config.predecessor,
		relay:          m.config.relay,
		strict:         m.config.strict,
		takeover:       m.takingOver(),
		mirrored:       m.config.mirrored,
	}

	if m.attach.input.mightReplay() {
		m.emit(action{kind: locatePosition, store: &m.attach.input.store})
		return
	}
	m.decideAttach(0)
}

func (m *machine) onPositionLocated(streamSeq uint64, found bool) {
	m.attach.input.replayable = found && !m.attach.replayMetGap
	m.decideAttach(streamSeq)
}

// decideAttach acts on the tail. replayFrom is the message at which a replay would begin.
func (m *machine) decideAttach(replayFrom uint64) {
	in := &m.attach.input
	if in.hasTail {
		m.cursor.tail = in.tail.Position
	}

	switch in.decide() {
	case attachReplay:
		m.state = replaying
		m.emit(action{kind: replayStream, store: &in.store, streamSeq: replayFrom, position: in.tail.Position})
	case attachRefuse:
		m.onFailure(refusedError{in.explainRefusal(m.config.feed)})
	case attachFence:
		m.onFailure(&FencedError{Reason: in.explainFence(m.config.feed)})
	case attachOverwrite:
		m.overwrite(in)
		m.finishAttach(in)
	case attachResume:
		m.resume(in)
		m.finishAttach(in)
	}
}

// onReplayEnded inspects the stream again, since its writer may have gone on meanwhile.
func (m *machine) onReplayEnded(complete bool) {
	m.attach.replayMetGap = !complete
	m.inspectStream()
}

// overwrite publishes from the store's position, whatever the stream holds.
func (m *machine) overwrite(in *attachInput) {
	m.warn("the feed does not match this store, which is published as the truth; sinks will see the gap",
		"feed_dataset", in.tail.Dataset, "feed_position", in.tail.Position, "position", in.store.Position)
	m.emit(action{kind: forgetAcks})
	m.cursor.startNewBase(m.attach.stream, in.store)

	// The stream has commits of this dataset that the store has lost. The store learns
	// that from its next term, so it must leave the present one.
	m.attach.rewound = in.tail.Dataset == in.store.Dataset
	if m.attach.rewound {
		m.stepDown()
	}
}

// resume publishes from the stream's tail, or from the start of the log if there is none.
func (m *machine) resume(in *attachInput) {
	m.emit(action{kind: forgetAcks})

	// A stream whose messages have only aged out has missed nothing that this source
	// sent, so the cursor stays where it is.
	agedOut := m.attach.succeeded && m.attach.stream.sameEnd(m.stream)
	if in.hasTail {
		m.cursor.next = in.tail.Position
	} else if !agedOut {
		m.cursor.next = in.store.Oldest
	}

	// The first parts of an unfinished commit group may lie behind the tail.
	m.cursor.inStream = in.hasTail && in.tail.Next == m.attach.stream.last+1
	m.cursor.base = in.tail.Base
}

// startNewBase goes on from the store's position, and makes every sink that has read
// the stream so far copy again.
func (c *cursor) startNewBase(stream streamInfo, store State) {
	c.next = store.Position
	c.inStream = false
	c.base = stream.last + 1
}

// finishAttach adopts the stream, once the cursor has been placed.
func (m *machine) finishAttach(in *attachInput) {
	m.stream = m.attach.stream
	m.attach.succeeded = true
	if in.needsNewBase() {
		m.cursor.startNewBase(m.stream, in.store)
	}
	m.cursor.dataset = in.store.Dataset
	m.cursor.edition = in.store.Edition
	if m.cursor.inStream {
		m.emit(action{kind: recordAck, position: m.cursor.next, streamSeq: m.stream.last})
	}

	if m.mayLeadWithoutClaim() {
		m.leadNewTerm()
		return
	}
	m.startCatchingUp()
}

func (in *attachInput) explainRefusal(feed string) error {
	if in.tailIsForeign() {
		return fmt.Errorf("feed %s holds dataset %v, which is not this node's: follow it with --replica-of, "+
			"choose another --feed, or run `ssdbjet resync --replace` here to publish this node's data in its place",
			feed, in.tail.Dataset)
	}
	return fmt.Errorf("feed %s has another writer: stop that node, or choose another --feed", feed)
}

func (in *attachInput) explainFence(feed string) string {
	switch {
	case in.superseded():
		return fmt.Sprintf("node %v has taken feed %s since this node was told to", in.tail.Writer, feed)
	case in.hasRival:
		return fmt.Sprintf("feed %s has a live writer", feed)
	}
	return fmt.Sprintf("node %v has written feed %s up to %v, and this store is at %v",
		in.tail.Writer, feed, in.tail.Position, in.store.Position)
}
