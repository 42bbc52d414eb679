package source

import (
	"fmt"
	"time"
)

// This file turns the machine's states, actions and events into the text of a scenario's trace.

var stateNames = map[machineState]string{
	awaitingStore: "awaitingStore", attaching: "attaching", replaying: "replaying",
	catchingUp: "catchingUp", claiming: "claiming", publishing: "publishing",
	handingOver: "handingOver", backingOff: "backingOff", stopped: "stopped",
}

var actionNames = map[actionKind]string{
	setPhase: "setPhase", setReady: "setReady", logWarning: "logWarning",
	sendHeartbeat: "sendHeartbeat", stepDown: "stepDown", stopServer: "stopServer",
	clearOverride: "clearOverride", recordPromotion: "recordPromotion", startChecks: "startChecks",
	recordAck: "recordAck", forgetAcks: "forgetAcks", confirmOwnership: "confirmOwnership",
	readStore: "readStore", awaitStore: "awaitStore", inspectStream: "inspectStream",
	locatePosition: "locatePosition", replayStream: "replayStream", drawTerm: "drawTerm",
	leadTerm: "leadTerm", leadNewTerm: "leadNewTerm", startServer: "startServer",
	packLog: "packLog", packCommit: "packCommit", recordGap: "recordGap",
	appendPart: "appendPart", awaitWork: "awaitWork", checkStream: "checkStream",
	sleep: "sleep", exit: "exit",
}

var eventNames = map[eventKind]string{
	started: "started", storeRead: "storeRead", woken: "woken",
	streamInspected: "streamInspected", positionLocated: "positionLocated", replayEnded: "replayEnded",
	termDrawn: "termDrawn", storeLeads: "storeLeads", serverStarted: "serverStarted",
	groupPacked: "groupPacked", logEmpty: "logEmpty", logTrimmed: "logTrimmed",
	gapRecorded: "gapRecorded", appended: "appended", checkRequested: "checkRequested",
	ticked: "ticked", streamChecked: "streamChecked", retryDue: "retryDue",
	sendFailed: "sendFailed", failed: "failed",
}

func describeAction(a action, now time.Time) string {
	text := actionNames[a.kind]
	switch a.kind {
	case setPhase:
		text += " " + string(a.phase)
	case logWarning:
		text += fmt.Sprintf(" %q", a.message)
	case recordAck:
		text += fmt.Sprintf(" %s in message %d", short(a.position), a.streamSeq)
	case confirmOwnership:
		text += fmt.Sprintf(" as of %v ago", now.Sub(a.time))
	case replayStream:
		text += fmt.Sprintf(" from message %d to %s", a.streamSeq, short(a.position))
	case packLog:
		text += " after " + short(a.position)
		if a.time.After(now) {
			text += fmt.Sprintf(" in %v", a.time.Sub(now))
		}
	case recordGap:
		text += fmt.Sprintf(" %s..%s", short(a.gap.after), short(a.gap.through))
	case appendPart:
		text += fmt.Sprintf(" %d", a.part)
	}

	if a.header.Base != 0 {
		text += fmt.Sprintf(" base=%d", a.header.Base)
	}
	if a.header.Edition != 0 {
		text += fmt.Sprintf(" edition=%d", uint64(a.header.Edition))
	}
	if a.header.Relayed {
		text += " relayed"
	}
	if a.commit != nil && a.commit.Mirrored {
		text += " mirrored"
	}
	if a.probeRival {
		text += " probeRival"
	}
	if a.readTailTime {
		text += " readTailTime"
	}
	if a.err != nil {
		text += fmt.Sprintf(" (%v)", a.err)
	}
	return text
}

func describeEvent(e event) string {
	text := eventNames[e.kind]
	switch e.kind {
	case streamInspected:
		if !e.inspection.hasTail {
			return text + " empty"
		}
		tail := e.inspection.tail
		text += fmt.Sprintf(" tail=%s writer=%d", short(tail.Position), uint32(tail.Writer))
	case positionLocated, replayEnded, streamChecked:
		text += fmt.Sprintf(" found=%v", e.found)
	case termDrawn, storeLeads:
		text += fmt.Sprintf(" epoch=%x", uint64(e.term.Epoch))
		if e.term.Rewound {
			text += " rewound"
		}
	case groupPacked:
		text += fmt.Sprintf(" %s..%s", short(e.group.prev), short(e.group.end))
	case appended:
		text += fmt.Sprintf(" as message %d", e.streamSeq)
	case failed, sendFailed:
		text += fmt.Sprintf(" (%v)", e.err)
	}
	return text
}
