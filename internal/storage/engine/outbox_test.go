package engine

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// storedOutboxBytes adds up the outbox records that are really in the store, of every generation.
func storedOutboxBytes(t testing.TB, e *Engine) (size int64) {
	mustRead(t, e, func(v *View) {
		v.walk(keysWithPrefix(prefixOutbox), false, func(key, value []byte) bool {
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
		_, _ = random.Read(value) // Random values do not compress.
		mustWrite(t, e, func(tx *Tx) { tx.Set(binlog.KVKey([]byte("k")), value) })
	}

	state := awaitState(t, e, func(state State) bool { return state.OutboxBytes <= retention })
	if size := storedOutboxBytes(t, e); size != state.OutboxBytes || size < retention/2 {
		t.Errorf("the outbox takes %d bytes, and says %d", size, state.OutboxBytes)
	}
	if _, err := e.ReadLog(start, 1); !errors.Is(err, ErrTrimmed) {
		t.Errorf("reading from the start gave %v", err)
	}
	commits := readCommits(t, e, state.Oldest)
	if commits[0].Prev != state.Oldest || commits[len(commits)-1].End != state.Position {
		t.Errorf("the outbox does not run from %v to %v", state.Oldest, state.Position)
	}
}

// A deposed master has commits that the new master lacks. Once a COPY has undone them, they must
// never be published.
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
	_, err := deposed.Write(func(tx *Tx) error {
		tx.Set(binlog.KVKey(nil), nil)
		return nil
	})
	if !errors.Is(err, ErrNotLeading) {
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
	before := replica.State().Position
	for range 2 {
		mustWrite(t, master, func(tx *Tx) { tx.Push(containerName, nil, false) })
	}

	withoutFirst := readCommits(t, master, before)[1:]
	err := replica.Apply(binlog.Batch{Commits: withoutFirst, Checkpoint: master.State().Checkpoint})
	if err == nil || replica.State().Position != before {
		t.Errorf("Apply gave %v, and moved to %v", err, replica.State().Position)
	}
}
