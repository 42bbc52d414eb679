package source

import (
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file has the vocabulary between the machine and the publisher: the actions
// that the machine asks for, and the events that tell it how they turned out. Both are
// plain structs with a kind, not interfaces, so that a step allocates nothing.

// actionKind says what an action does. An action is an effect or a request.
type actionKind int

const (
	// Effects cannot fail, and have no event.

	setPhase         actionKind = iota // report phase and err in the Status
	setReady                           // close the channel that Source.Ready returns
	logWarning                         // log message and args
	sendHeartbeat                      // send a heartbeat now
	stepDown                           // call Leader.StepDown
	stopServer                         // stop answering requests
	clearOverride                      // use up the call of Source.Override
	recordPromotion                    // remember that the feed was just taken from another writer
	startChecks                        // restart the timer for ticked, and remember the connection
	recordAck                          // tell waiters that message streamSeq ends at position
	forgetAcks                         // forget which messages hold which positions
	confirmOwnership                   // tell waiters that the feed was this source's at time

	// Requests are answered by one of the events after the colon, or else by failed.

	readStore      // read the store's state: storeRead
	awaitStore     // wait for that state to change: woken
	inspectStream  // create the stream if need be, and read its tail: streamInspected
	locatePosition // look for the position of store in the stream: positionLocated
	replayStream   // give store the commits from message streamSeq up to position: replayEnded
	drawTerm       // check the lease, and complete term with random ids: termDrawn
	leadTerm       // call Leader.Lead with term: storeLeads
	leadNewTerm    // complete term with random ids, and call Leader.Lead: storeLeads
	startServer    // begin to answer requests: serverStarted
	packLog        // not before time, pack the log after position: groupPacked, logEmpty, logTrimmed, sendFailed
	packCommit     // pack commit alone: groupPacked
	recordGap      // remember gap, and then read the store's state: gapRecorded
	appendPart     // append the message part of the group that was packed last: appended, sendFailed
	awaitWork      // wait while there is nothing to send: woken, checkRequested, ticked
	checkStream    // look the stream up: streamChecked
	sleep          // wait for retryInterval: retryDue
	exit           // make Run return err; no event follows
)

// action is something that the machine asks the publisher to do. The comment of each
// kind names the fields that it uses.
type action struct {
	kind      actionKind
	position  binlog.Position
	streamSeq uint64
	part      int
	time      time.Time
	term      Term
	gap       gap
	header    wire.Header // for packLog and packCommit, without its positions
	commit    *binlog.Commit
	store     *State
	phase     Phase
	err       error
	message   string
	args      []any

	// These ask inspectStream for facts that each cost a request to NATS.
	probeRival, readTailTime bool
}

// eventKind says what an event reports.
type eventKind int

const (
	started         eventKind = iota // Run has begun
	storeRead                        // store is the store's state
	woken                            // the store or the environment may have changed
	streamInspected                  // inspection describes the stream's tail
	positionLocated                  // if found, message streamSeq leads on from the store's position
	replayEnded                      // found says that the stream had every commit that was needed
	termDrawn                        // term is ready to be claimed
	storeLeads                       // the store takes writes in term
	serverStarted                    // requests are being answered
	groupPacked                      // group is ready to be appended; the log was read at began
	logEmpty                         // the log, read at began, had nothing after the position
	logTrimmed                       // the log, read at began, lacks the position; store was read afterwards
	gapRecorded                      // store was read after the gap was recorded
	appended                         // the message sent at began is number streamSeq
	checkRequested                   // a caller waits for proof that the feed is this source's
	ticked                           // the check period has passed
	streamChecked                    // if found, stream was read at began, on the connection of the attach
	retryDue                         // retryInterval has passed
	sendFailed                       // err kept the log from being read, or a message from being acknowledged
	failed                           // err ended the request
)

// event is the outcome of a request. The comment of each kind names the fields that it uses.
type event struct {
	kind       eventKind
	env        environment
	store      State
	inspection *inspection
	stream     streamInfo
	streamSeq  uint64
	found      bool
	term       Term
	group      packedGroup
	began      time.Time
	err        error
}

// environment comes with every event. It is read after the request has ended.
type environment struct {
	now          time.Time
	shuttingDown bool // the context of Run has ended
	override     bool // Source.Override was called, and is not used up
	handover     bool // another node has asked for the feed; this is never taken back
}

// inspection is what inspectStream found. Its fields are read in the order of their
// declaration, so the store is at least as new as the tail.
type inspection struct {
	stream   streamInfo
	override bool
	hasRival bool // another source answered a request; only with probeRival
	tail     transport.Tail
	hasTail  bool
	store    State
	tailTime time.Time // when the broker stored the tail; only with readTailTime
}

// packedGroup describes a commit group that has been cut into messages. The publisher
// keeps the messages.
type packedGroup struct {
	prev, end binlog.Position
	parts     int
	large     bool // see isLarge
	// fits says that the stream can hold all parts at once. A stream that cannot
	// still acknowledges every part, but drops the first to make room for the last.
	fits bool
}
