package source

import (
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/notify"
)

// ackTracker passes what the stream has acknowledged from the publisher to the
// goroutines that wait for it (see wait.go).
//
// An acknowledgement says where in the stream a position is found, which is all that
// COPY needs. It does not show that every earlier commit was stored: for that, the
// gaps must be consulted too.
type ackTracker struct {
	mu      sync.Mutex
	changed notify.Broadcast // It is notified for each acknowledgement and confirmation.

	recent []ack           // The oldest first; all are from the present attach.
	last   binlog.Position // The latest acknowledged position, even if recent is empty.
	gaps   gapList

	// confirmedAt is when the latest request was sent that found the stream as this
	// source had left it. No other writer had taken the feed by then.
	confirmedAt time.Time
	// checkWanted says that a caller waits for a later confirmation.
	checkWanted bool
}

// ack says that the stream's message streamSeq ends a commit group at position.
type ack struct {
	position  binlog.Position
	streamSeq uint64
}

const maxRecentAcks = 256

func (a *ackTracker) add(p binlog.Position, streamSeq uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	excess := max(0, len(a.recent)+1-maxRecentAcks)
	a.recent = append(a.recent[excess:], ack{p, streamSeq})
	a.last = p
	a.changed.Notify()
}

// forgetRecent is for when the stream may no longer hold what it acknowledged.
func (a *ackTracker) forgetRecent() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.recent = nil
}

func (a *ackTracker) latest() binlog.Position {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.last
}

// find returns the first message that is known to reach p. If there is none yet, it
// returns a channel to wait on.
func (a *ackTracker) find(store State, p binlog.Position) (streamSeq uint64, changed <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := len(a.recent) - 1; i >= 0 && store.covers(a.recent[i].position, p); i-- {
		streamSeq = a.recent[i].streamSeq
	}
	if streamSeq == 0 {
		return 0, a.changed.Changed()
	}
	return streamSeq, nil
}

func (a *ackTracker) addGap(g gap) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.gaps = a.gaps.with(g)
}

// checkStored returns ErrGap unless the stream has stored the commit that ends at p,
// and every commit between after and p. The stream must have reached p.
func (a *ackTracker) checkStored(store State, after, p binlog.Position) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.gaps.overlaps(store, after, p) {
		return ErrGap
	}
	return nil
}

// confirmOwnership records that the feed was still this source's at the given time.
func (a *ackTracker) confirmOwnership(at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.confirmedAt = at
	a.checkWanted = false
	a.changed.Notify()
}

func (a *ackTracker) lastConfirmed() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.confirmedAt
}

// requestOwnershipCheck returns nil if ownership was confirmed later than since. Otherwise
// it asks for a check, and returns a channel to wait on. The caller must wake the publisher.
func (a *ackTracker) requestOwnershipCheck(since time.Time) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.confirmedAt.After(since) {
		return nil
	}
	a.checkWanted = true
	return a.changed.Changed()
}

func (a *ackTracker) ownershipCheckWanted() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.checkWanted
}
