package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// awaitState waits for a state that satisfies ok.
func awaitState(t testing.TB, e *Engine, ok func(State) bool) State {
	t.Helper()
	for timeout := time.After(time.Minute); ; {
		s, outdated := e.Watch()
		if ok(s) {
			return s
		}
		select {
		case <-outdated:
		case <-timeout:
			t.Fatalf("gave up waiting, at %+v", s)
		}
	}
}

func storedOutboxBytes(t testing.TB, e *Engine) (size int64) {
	mustRead(t, e, func(v *View) {
		v.walk(*leveldb.PrefixRange([]byte{prefixOutbox}), false, func(key, value []byte) bool {
			size += int64(len(key) + len(value))
			return true
		})
	})
	return size
}

func TestOutboxIsTrimmedToItsRetention(t *testing.T) {
	const retention = 64 << 10
	e := mustLead(t, Options{Retention: retention}, LeadOptions{})
	start := e.State().Position
	random := rand.NewChaCha8([32]byte{})
	value := make([]byte, 500)
	for range 1000 {
		_, _ = random.Read(value)
		mustWrite(t, e, func(tx *Tx) { tx.Set(binlog.KVKey([]byte("k")), value) })
	}
	s := awaitState(t, e, func(s State) bool { return s.OutboxBytes <= retention })
	if size := storedOutboxBytes(t, e); size != s.OutboxBytes || size < retention/2 {
		t.Errorf("the outbox takes %d bytes, and says %d", size, s.OutboxBytes)
	}
	if _, err := e.ReadLog(start, 1); !errors.Is(err, ErrTrimmed) {
		t.Errorf("reading from the start gave %v", err)
	}
	if commits := readCommits(t, e, s.Oldest); commits[0].Prev != s.Oldest || commits[len(commits)-1].End != s.Position {
		t.Errorf("the outbox does not run from %v to %v", s.Oldest, s.Position)
	}
}

// A branch that a COPY has undone must never be published later.
func TestCopyDropsTheOutbox(t *testing.T) {
	master := mustLead(t, Options{}, LeadOptions{})
	deposed := mustOpen(t, t.TempDir(), Options{Relay: true})
	copyInto(t, deposed, master)
	fork := deposed.State().Position
	if _, err := deposed.Lead(LeadOptions{}); err != nil {
		t.Fatal(err)
	}
	mustWrite(t, deposed, func(tx *Tx) { tx.Set(binlog.KVKey([]byte("lost")), nil) })
	deposed.StepDown()
	if _, err := deposed.Write(func(tx *Tx) error {
		tx.Set(binlog.KVKey(nil), nil)
		return nil
	}); !errors.Is(err, ErrNotLeading) {
		t.Errorf("a write after StepDown gave %v", err)
	}
	mustWrite(t, master, func(tx *Tx) { tx.Set(binlog.KVKey([]byte("kept")), nil) })
	copyInto(t, deposed, master)
	if _, err := deposed.ReadLog(fork, 1); !errors.Is(err, ErrTrimmed) {
		t.Errorf("reading the undone branch gave %v", err)
	}
	awaitState(t, deposed, func(State) bool { return storedOutboxBytes(t, deposed) == 0 })
}

func TestApplyRefusesACommitThatDoesNotFollow(t *testing.T) {
	master := mustLead(t, Options{}, LeadOptions{})
	replica := mustOpen(t, t.TempDir(), Options{})
	copyInto(t, replica, master)
	at := replica.State().Position
	for range 2 {
		mustWrite(t, master, func(tx *Tx) { tx.Push(containerName, nil, false) })
	}
	err := replica.Apply(binlog.Batch{Commits: readCommits(t, master, at)[1:], Checkpoint: master.State().Checkpoint})
	if err == nil || replica.State().Position != at {
		t.Errorf("Apply gave %v, and moved to %v", err, replica.State().Position)
	}
}

func TestExpiredKeysAreDeletedInBoundedCommits(t *testing.T) {
	e := mustLead(t, Options{}, LeadOptions{})
	mustWrite(t, e, func(tx *Tx) {
		for i := range 1000 {
			tx.SetExpiring(binlog.KVKey(fmt.Append(nil, i)), nil, tx.Now()+20)
		}
		tx.SetExpiring(binlog.KVKey([]byte("later")), nil, tx.Now()+time.Hour.Milliseconds())
	})
	awaitState(t, e, func(s State) bool { return s.Deadlines == 1 })
	// A deadline below those that were dealt with must be found too.
	mustWrite(t, e, func(tx *Tx) { tx.SetExpiring(binlog.KVKey([]byte("past")), nil, 1) })
	s := awaitState(t, e, func(s State) bool { return s.Deadlines == 1 })
	deletes := 0
	for _, c := range readCommits(t, e, s.Oldest)[2:] {
		for _, change := range c.Changes {
			if change.Op == binlog.OpDel {
				deletes++
			}
		}
		if len(c.Changes) > maintenanceStep {
			t.Errorf("one commit expires %d keys", len(c.Changes))
		}
	}
	if deletes != 1001 {
		t.Errorf("the log has %d deletes, want 1001", deletes)
	}
}
