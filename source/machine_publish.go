package source

import (
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file has the machine's states catchingUp, publishing and handingOver, which send
// the log. One commit group takes the requests readStore, packLog and appendPart, the
// last once for each message. The store goes on committing meanwhile, and all that it
// commits joins the next group.

// outgoingGroup is the commit group that is being sent.
type outgoingGroup struct {
	packedGroup
	// acked counts the parts that the stream has acknowledged.
	acked int
	// fromLog says that the commits come from the log. The machine makes the others.
	fromLog bool
	// claimedTerm is the term that the group opens, in the state claiming.
	claimedTerm Term
}

func (m *machine) startCatchingUp() {
	m.state = catchingUp
	m.pacer.reset()
	m.emit(action{kind: startChecks})
	m.emit(action{kind: readStore})
}

// publishNext chooses the next thing to do for the store's present state.
func (m *machine) publishNext() {
	if !m.mustClaim() && m.storeWasReplaced() {
		m.restart()
		return
	}
	logIsSent := m.cursor.next == m.store.Position

	// After a failure to send, the feed counts as working only once the log has gone out.
	streamWorks := m.cursor.inStream && (logIsSent || !m.retry.blocked)
	if m.state == catchingUp && !m.mustClaim() && streamWorks {
		m.startServer()
		return
	}

	if m.env.handover {
		m.state = handingOver
		if m.leading {
			// The store may have committed more since it was read.
			m.stepDown()
			m.emit(action{kind: readStore})
			return
		}
	}

	switch {
	case !logIsSent:
		m.packLog()
	case m.state == handingOver:
		m.onFailure(&FencedError{Reason: "another node has asked to take the feed over"})
	case m.mustClaim():
		m.claim()
	case !m.cursor.inStream:
		m.packPositionMarker()
	default:
		m.emit(action{kind: awaitWork})
	}
}

// storeWasReplaced reports whether the store has been copied or repaired since the attach.
func (m *machine) storeWasReplaced() bool {
	return !m.store.Complete() || m.store.Dataset != m.cursor.dataset || m.store.Edition != m.cursor.edition
}

func (m *machine) startServer() {
	if !m.ownedFeed && (m.config.takeover || m.env.override) {
		m.emit(action{kind: recordPromotion})
	}
	m.serving = false // A server that fails to start has dropped its old subscriptions too.
	m.emit(action{kind: startServer})
}

func (m *machine) onServerStarted() {
	m.state = publishing
	m.serving = true
	m.ownedFeed = true

	m.emit(action{kind: clearOverride})
	m.setPhase(Publishing, nil)
	m.emit(action{kind: sendHeartbeat})
	m.emit(action{kind: setReady})
	m.emit(action{kind: readStore})
}

func (m *machine) header() wire.Header {
	return wire.Header{
		Dataset: m.cursor.dataset,
		Edition: m.cursor.edition,
		Writer:  m.store.Node,
		Relayed: m.config.relay,
		Base:    m.cursor.base,
	}
}

func (m *machine) packLog() {
	var notBefore time.Time
	if !m.config.prompt {
		notBefore = m.pacer.nextRead()
	}
	m.outgoing = outgoingGroup{fromLog: true}
	m.emit(action{kind: packLog, position: m.cursor.next, time: notBefore, header: m.header()})
}

// packPositionMarker sends an empty commit at the store's position. A sink that has just
// copied the store must find that position in the stream, in order to follow from it.
func (m *machine) packPositionMarker() {
	m.outgoing = outgoingGroup{}
	m.emit(action{kind: packCommit, header: m.header(), commit: &binlog.Commit{
		Prev:     m.cursor.next,
		End:      m.cursor.next,
		Time:     m.store.CommitTime,
		Node:     m.store.Node,
		Mirrored: m.store.Mirrored,
		Level:    m.store.Level,
	}})
}

func (m *machine) onLogEmpty(readAt time.Time) {
	m.retry.blocked = false
	m.pacer.lastRead = readAt
	m.advance(m.cursor.next)
	m.emit(action{kind: readStore})
}

// onLogTrimmed skips the commits that the log no longer has. The next commit group
// records them as a gap.
func (m *machine) onLogTrimmed(store State, readAt time.Time) {
	missing := m.cursor.next
	m.pacer.lastRead = readAt
	m.cursor.inStream = false

	switch {
	case !store.contains(missing):
		// The store's history does not have the stream's position. Either the store is
		// a relay's and has been copied again since, or it has lost those commits. In
		// both cases sinks may hold other rows than the store, so they must copy again.
		m.advance(store.Position)
		m.cursor.startNewBase(m.stream, store)
		m.emit(action{kind: forgetAcks})
	case missing.Seq < store.Oldest.Seq:
		m.advance(store.Oldest)
	default:
		// The log should have the position, so it is damaged there.
		m.advance(store.Position)
	}

	m.warn("the outbox does not reach back to the feed's tail; sinks will see the gap and copy again",
		"tail", missing, "from", m.cursor.next)
	m.emit(action{kind: readStore})
}

// advance moves the cursor through the log, and sets the delay before the next read.
func (m *machine) advance(to binlog.Position) {
	backlog := to.Seq < m.store.Position.Seq
	m.pacer.setDelay(changesBehind(m.cursor.next, to), backlog)
	m.cursor.next = to
}

// onGroupPacked first records the commits that the group leaves out, if there are any.
// Every group passes through here, so a commit that was skipped can never count as
// acknowledged. The gap is recorded before the append, because the stream may store a
// message although its acknowledgement is lost.
func (m *machine) onGroupPacked(group packedGroup, readAt time.Time) {
	m.outgoing.packedGroup = group
	if m.outgoing.fromLog {
		m.pacer.lastRead = readAt
	}

	skipped := gap{after: m.cursor.tail, through: group.prev}
	if !group.fits {
		skipped.through = group.end
	}
	if m.store.covers(skipped.after, skipped.through) {
		m.appendFirstPart()
		return
	}
	m.cursor.tail = skipped.through
	m.emit(action{kind: recordGap, gap: skipped})
}

// onGapRecorded moves the store out of the gap, if clients wait for the stream. A write
// that changes nothing is confirmed at the store's position, and would fail with ErrGap
// until something else was written. A new term gives the store a new position.
func (m *machine) onGapRecorded(store State) {
	clientsWait := m.config.strict && m.config.prompt && m.leading
	if clientsWait && store.Position == m.cursor.tail {
		m.leadNewTerm()
		return
	}
	m.appendFirstPart()
}

func (m *machine) appendFirstPart() {
	m.cursor.inStream = false
	m.emit(action{kind: appendPart, part: 0})
}

func (m *machine) onAppended(streamSeq uint64, sentAt time.Time) {
	m.stream.last = streamSeq
	m.retry.blocked = false
	m.confirmOwnership(sentAt)

	group := &m.outgoing
	group.acked++
	if group.acked < group.parts {
		m.emit(action{kind: appendPart, part: group.acked})
		return
	}

	if group.fromLog {
		m.advance(group.end)
	} else {
		m.cursor.next = group.end
	}
	m.cursor.tail = group.end
	m.cursor.inStream = group.fits
	m.cursor.tailIsLarge = group.large
	m.emit(action{kind: recordAck, position: group.end, streamSeq: streamSeq})

	if m.state == claiming {
		m.emit(action{kind: leadTerm, term: group.claimedTerm})
	} else {
		m.emit(action{kind: readStore})
	}
}

// confirmOwnership records that a request, sent at the given time, found the stream as
// this source had left it.
func (m *machine) confirmOwnership(sentAt time.Time) {
	m.retry.confirmed = true
	m.emit(action{kind: confirmOwnership, time: sentAt})
}

// onTick checks the stream if the source has been idle for a whole period. Without
// that, it would not notice that the stream was deleted, rewound or taken over.
func (m *machine) onTick() {
	if m.env.now.Sub(m.pacer.lastRead) < m.config.checkPeriod() {
		m.emit(action{kind: readStore})
		return
	}
	if m.cursor.tailIsLarge {
		// Every sink that connects fetches the last message. This makes the machine
		// send a position marker, which is small.
		m.cursor.inStream = false
	}
	m.emit(action{kind: checkStream})
}

func (m *machine) onStreamChecked(stream streamInfo, found bool, sentAt time.Time) {
	empty := stream.first > stream.last
	if !found || empty || !stream.sameEnd(m.stream) {
		m.restart()
		return
	}
	m.confirmOwnership(sentAt)
	m.emit(action{kind: readStore})
}
