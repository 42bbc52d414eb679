package source

import (
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// machine makes the main decisions about writing the feed: where to publish from, when
// the store may take writes, and when to give the feed up. It has no clock, goroutine
// or lock, and does no I/O. Events go in, and actions come out (see machine_actions.go).
// The publisher performs the actions, and the scenarios in testdata show them.
//
// The usual way through the states is:
//
//	awaitingStore ──▶ attaching ──▶ catchingUp ──▶ publishing ──▶ handingOver ──▶ stopped
//	      ▲             │   ▲         │   ▲
//	      │             ▼   │         ▼   │
//	 backingOff       replaying      claiming
//
// These are all the ways out of each state:
//
//	State          Condition                                            Next state
//	awaitingStore  the store is complete, or is new and can lead        attaching
//	attaching      the stream has commits that continue the store       replaying
//	               there is a position to publish from                  catchingUp
//	               the feed is refused: it is not this node's to write  backingOff
//	replaying      the replay has ended                                 attaching
//	catchingUp     the log is sent, and the store does not lead yet     claiming
//	               the stream is in step, the store leads or relays     publishing
//	               another node asks for the feed                       handingOver
//	claiming       the stream has the new epoch, and the store leads    catchingUp
//	publishing     another node asks for the feed                       handingOver
//	handingOver    the log is sent                                      stopped
//	backingOff     the retry interval has passed                        awaitingStore
//	any            the stream, dataset or edition has changed           awaitingStore
//	               a request fails after the stream was working         awaitingStore
//	               a request fails again, or from the start             backingOff
//	               the node is fenced, cannot lead, or is shut down     stopped
//
// Two rules keep a deposed writer out of the stream. Only one message is in flight,
// on the condition that the message before it is the stream's last: with two in flight,
// the second could slip in behind a successor's message. And after any failure the
// machine attaches again, because the failed message may or may not have been stored.
type machine struct {
	config machineConfig
	state  machineState
	// phase is what Status reports. It lags behind state: for example, it stays
	// Publishing while the machine attaches again after a single failure.
	phase Phase

	env     environment // The environment as of the present event.
	store   State       // as of the latest storeRead event
	actions []action    // The result of the present step; the array is reused.

	stream   streamInfo // The stream as the machine last left it. It is zero until the first attach.
	cursor   cursor
	outgoing outgoingGroup
	pacer    pacer
	attach   attachState
	retry    retryState

	leading   bool // The store takes writes.
	serving   bool // The request server answers for the feed.
	ownedFeed bool // The machine has been in the state publishing.
}

// machineState is a state of the machine.
type machineState int

const (
	// awaitingStore waits until a relay's store has finished its own COPY.
	awaitingStore machineState = iota
	// attaching reads the stream's tail, and decides what to do about it.
	attaching
	// replaying gives the store the commits that the stream has beyond it.
	replaying
	// catchingUp sends the log, but does not yet report that the feed is this source's.
	catchingUp
	// claiming opens a new epoch, first in the stream and then in the store.
	claiming
	// publishing sends each new commit, and answers the sinks' requests.
	publishing
	// handingOver takes no more writes, and sends the rest of the log for a successor.
	handingOver
	// backingOff waits after a failure or a refusal.
	backingOff
	// stopped is final.
	stopped
)

// machineConfig is the part of Config that the machine's decisions depend on.
type machineConfig struct {
	feed            string // The feed's address, for messages.
	relay           bool   // there is no Config.Leader
	leased          bool   // there is a Config.Lease
	strict          bool
	prompt          bool
	takeover        bool
	mirrored        bool
	predecessor     *Predecessor
	takeoverTimeout time.Duration
}

// streamInfo tells whether a stream is still the same, with the same last message.
type streamInfo struct {
	created     time.Time
	first, last uint64 // The stream is empty if first is above last.
}

// sameEnd reports whether both describe one stream with one last message.
func (s streamInfo) sameEnd(other streamInfo) bool {
	return s.last == other.last && s.created.Equal(other.created)
}

// cursor says how far the log has been published, and under which header.
type cursor struct {
	dataset binlog.DatasetID
	edition binlog.Edition
	base    uint64 // See wire.Header.Base.

	// next is where the next commit to send begins.
	next binlog.Position
	// tail is where the stream's commits end. It differs from next when the machine
	// has skipped commits, until the next commit group records them as a gap.
	tail binlog.Position
	// inStream says that the stream's last message ends a commit group at next.
	inStream bool
	// tailIsLarge says that the last commit group that was sent is large.
	tailIsLarge bool
}

const (
	// retryInterval is how long the state backingOff lasts.
	retryInterval = 200 * time.Millisecond
	// takeoverTimeout is how long a takeover may keep failing. It is longer than
	// an election in a NATS cluster.
	takeoverTimeout = 10 * time.Second
)

// retryState is what the machine remembers about failures.
type retryState struct {
	// confirmed says that the stream has answered as expected since the last failure.
	confirmed bool
	// blocked says that the latest attempt to send the log failed, as it does while
	// the broker's disk is full.
	blocked bool
	// cause is the failure that led to the present backingOff.
	cause error
	// firstFailure is when the machine first backed off.
	firstFailure time.Time
}

func newMachine(config machineConfig) *machine {
	return &machine{config: config, state: awaitingStore, phase: Connecting}
}

// step takes one event, and returns the actions to perform, in order. The last action
// is a request, and its outcome must be the next event. The first event is started.
// The slice is valid until the next step.
func (m *machine) step(e *event) []action {
	m.actions = m.actions[:0]
	m.env = e.env

	switch e.kind {
	case started, woken:
		m.emit(action{kind: readStore})
	case storeRead:
		m.onStoreRead(e.store)
	case streamInspected:
		m.onStreamInspected(e.inspection)
	case positionLocated:
		m.onPositionLocated(e.streamSeq, e.found)
	case replayEnded:
		m.onReplayEnded(e.found)
	case termDrawn:
		m.onTermDrawn(e.term)
	case storeLeads:
		m.onStoreLeads(e.term)
	case serverStarted:
		m.onServerStarted()
	case groupPacked:
		m.onGroupPacked(e.group, e.began)
	case logEmpty:
		m.onLogEmpty(e.began)
	case logTrimmed:
		m.onLogTrimmed(e.store, e.began)
	case gapRecorded:
		m.onGapRecorded(e.store)
	case appended:
		m.onAppended(e.streamSeq, e.began)
	case checkRequested:
		m.emit(action{kind: checkStream})
	case ticked:
		m.onTick()
	case streamChecked:
		m.onStreamChecked(e.stream, e.found, e.began)
	case retryDue:
		m.restart()
	case sendFailed:
		m.retry.blocked = true
		m.onFailure(e.err)
	case failed:
		m.onFailure(e.err)
	}
	return m.actions
}

func (m *machine) emit(a action) { m.actions = append(m.actions, a) }

func (m *machine) setPhase(phase Phase, cause error) {
	m.phase = phase
	m.emit(action{kind: setPhase, phase: phase, err: cause})
}

func (m *machine) warn(message string, args ...any) {
	m.emit(action{kind: logWarning, message: message, args: args})
}

func (m *machine) onStoreRead(store State) {
	m.store = store
	if m.state == awaitingStore {
		m.attachIfStoreIsReady()
	} else {
		m.publishNext()
	}
}

// restart begins again with the store and the stream's tail, without a delay.
func (m *machine) restart() {
	if m.env.shuttingDown {
		m.stop(nil)
		return
	}
	m.state = awaitingStore
	m.emit(action{kind: readStore})
}

// stop makes Run return err.
func (m *machine) stop(err error) {
	m.stepDown()
	m.state = stopped
	m.emit(action{kind: exit, err: err})
}

// onFailure handles an error from a request, or one that the machine found itself.
func (m *machine) onFailure(err error) {
	switch {
	case m.env.shuttingDown:
		m.stop(nil)
	case isFatal(err):
		m.stop(err)
	case errors.As(err, &refusedError{}):
		m.stepDown()
		m.serving = false
		m.emit(action{kind: stopServer})
		m.emit(action{kind: forgetAcks})
		m.setPhase(Refused, err)
		m.backOff(err)
	case m.retry.confirmed:
		// Another writer shows itself as a failed append, and must be found at once.
		m.retry.confirmed = false
		m.restart()
	case m.phase == Refused:
		// The feed was another's when it was last seen, so the store must not lead.
		m.backOff(err)
	case m.mayLeadWithoutClaim():
		// Clients keep writing while NATS is away. The event storeLeads continues.
		m.state = backingOff
		m.retry.cause = err
		m.leadNewTerm()
	default:
		m.disconnect(err)
	}
}

func (m *machine) disconnect(cause error) {
	m.setPhase(Disconnected, cause)
	m.backOff(cause)
}

// backOff waits before the next attempt, unless a takeover has failed for too long.
func (m *machine) backOff(cause error) {
	if m.retry.firstFailure.IsZero() {
		m.retry.firstFailure = m.env.now
	} else if m.takeoverExpired() {
		m.stop(&FencedError{Reason: "the takeover is given up: " + cause.Error()})
		return
	}

	m.state = backingOff
	m.emit(action{kind: setReady})
	m.emit(action{kind: sleep})
}

// takeoverExpired reports whether an unfinished takeover must be given up. A takeover
// rests on what was known about the last writer when it began, and only a lease keeps
// that true for long.
func (m *machine) takeoverExpired() bool {
	unfinished := m.config.takeover && !m.leading && !m.ownedFeed
	overdue := m.env.now.Sub(m.retry.firstFailure) > m.config.takeoverTimeout
	return unfinished && overdue && !m.config.leased
}
