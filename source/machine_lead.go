package source

import "github.com/ssdbjet/ssdbjet/binlog"

// This file has the machine's two ways to let the store take writes. Where availability
// comes first, the store opens a term at once, and the stream learns of it from the log.
// Otherwise the machine claims the feed: it opens the term in the stream first. If
// another writer gets in before it, the store is unchanged and can follow that writer.

// mayLeadWithoutClaim reports whether the store is to open a term now, before the
// stream has it.
func (m *machine) mayLeadWithoutClaim() bool {
	config := &m.config
	if config.relay || config.leased || m.leading || m.env.handover {
		return false
	}
	if config.predecessor != nil && config.predecessor.Seen && !m.ownedFeed {
		return false // The stream decides between nodes that were promoted at the same time.
	}
	return m.env.override || !config.strict && !config.takeover
}

// mustClaim reports whether the store can lead, and does not.
func (m *machine) mustClaim() bool { return !m.config.relay && !m.leading }

func (m *machine) leadNewTerm() {
	m.emit(action{kind: leadNewTerm, term: Term{Rewound: m.attach.rewound}})
}

// claim begins the state claiming. Its events are termDrawn, groupPacked, appended and
// storeLeads, in that order.
func (m *machine) claim() {
	m.state = claiming
	m.emit(action{kind: drawTerm, term: Term{Rewound: m.attach.rewound}})
}

// onTermDrawn sends the empty commit that opens the term's epoch.
func (m *machine) onTermDrawn(term Term) {
	m.cursor.dataset = term.Dataset
	if m.config.predecessor != nil {
		m.attach.claimedEpochs = append(m.attach.claimedEpochs, term.Epoch)
	}

	m.outgoing = outgoingGroup{claimedTerm: term}
	m.emit(action{kind: packCommit, header: m.header(), commit: &binlog.Commit{
		Prev:     m.store.Position,
		End:      binlog.Position{Epoch: term.Epoch, Seq: m.store.Position.Seq},
		Time:     m.env.now.UnixNano(),
		Node:     m.store.Node,
		Mirrored: m.store.Mirrored || m.config.mirrored,
		Level:    m.store.Level,
	}})
}

// onStoreLeads goes on with whatever the machine was doing when it opened the term.
func (m *machine) onStoreLeads(term Term) {
	m.leading = true
	m.attach.rewound = false
	m.cursor.dataset = term.Dataset

	switch m.state {
	case attaching:
		m.startCatchingUp()
	case claiming:
		m.state = catchingUp
		m.emit(action{kind: readStore})
	case backingOff:
		m.disconnect(m.retry.cause)
	default:
		m.appendFirstPart() // The term has moved the store out of a gap; see onGapRecorded.
	}
}

func (m *machine) stepDown() {
	if m.leading {
		m.leading = false
		m.emit(action{kind: stepDown})
	}
}
