package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

func TestExpiredKeysAreDeletedInBoundedCommits(t *testing.T) {
	e := mustLead(t, Options{}, LeadOptions{})
	oneDeadlineLeft := func(state State) bool { return state.Deadlines == 1 }
	mustWrite(t, e, func(tx *Tx) {
		for i := range 1000 {
			tx.SetExpiring(binlog.KVKey(fmt.Append(nil, i)), nil, tx.Now()+20)
		}
		tx.SetExpiring(binlog.KVKey([]byte("later")), nil, tx.Now()+time.Hour.Milliseconds())
	})
	awaitState(t, e, oneDeadlineLeft)

	// A deadline that is earlier than those which have been handled must be found too.
	mustWrite(t, e, func(tx *Tx) { tx.SetExpiring(binlog.KVKey([]byte("past")), nil, 1) })
	state := awaitState(t, e, oneDeadlineLeft)

	// The first two commits open the epoch and write the keys.
	deletes := 0
	for _, commit := range readCommits(t, e, state.Oldest)[2:] {
		for _, change := range commit.Changes {
			if change.Op == binlog.OpDel {
				deletes++
			}
		}
		if len(commit.Changes) > maintenanceStep {
			t.Errorf("one commit expires %d keys", len(commit.Changes))
		}
	}
	if deletes != 1001 {
		t.Errorf("the log has %d deletes, want 1001", deletes)
	}
}

// The expiry index is only derived data, so a row that has no deadline must survive a wrong entry.
func TestStrayIndexEntryExpiresNoRow(t *testing.T) {
	e := mustLead(t, Options{}, LeadOptions{})
	kept := binlog.KVKey([]byte("kept"))
	mustWrite(t, e, func(tx *Tx) {
		tx.Set(kept, []byte("v"))
		tx.expiryIndex.add(tx, 1, kept)
		tx.SetExpiring(binlog.KVKey([]byte("due")), nil, 2)
	})

	awaitState(t, e, func(state State) bool { return state.Deadlines == 0 })
	mustRead(t, e, func(v *View) {
		if _, ok := v.Get(kept); !ok {
			t.Error("a row without a deadline has expired")
		}
	})
}
