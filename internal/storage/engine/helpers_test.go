package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file has the helpers that the engine's tests share. They cannot use package
// testkit, because that imports the engine.

// containerName names the hash, the sorted set and the queue in these tests.
var containerName = []byte("container")

func mustOpen(t testing.TB, dir string, options Options) *Engine {
	t.Helper()
	e, err := Open(dir, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e
}

// mustLead opens a new store that takes writes.
func mustLead(t testing.TB, options Options, leadOptions LeadOptions) *Engine {
	t.Helper()
	e := mustOpen(t, t.TempDir(), options)
	if _, err := e.Lead(leadOptions); err != nil {
		t.Fatal(err)
	}
	return e
}

func mustWrite(t testing.TB, e *Engine, fn func(*Tx)) {
	t.Helper()
	_, err := e.Write(func(tx *Tx) error {
		fn(tx)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func mustRead(t testing.TB, e *Engine, fn func(*View)) {
	t.Helper()
	err := e.Read(func(v *View) error {
		fn(v)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// awaitState waits until the store's State satisfies ok, and returns that State.
func awaitState(t testing.TB, e *Engine, ok func(State) bool) State {
	t.Helper()
	timeout := time.After(time.Minute)
	for {
		state, outdated := e.Watch()
		if ok(state) {
			return state
		}
		select {
		case <-outdated:
		case <-timeout:
			t.Fatalf("gave up waiting, at %+v", state)
		}
	}
}

// copyInto replaces all of a replica's rows with the master's, as a COPY in one batch.
func copyInto(t testing.TB, replica, master *Engine) {
	t.Helper()
	everything := binlog.Span{Through: binlog.EndKey()}
	state, err := master.ScanAll(nil, func(row binlog.Row) bool {
		everything.Rows = append(everything.Rows, row.Clone())
		return true
	})
	if err != nil {
		t.Fatal(err)
	}

	batch := binlog.Batch{
		Reset:      true,
		History:    state.History,
		Spans:      []binlog.Span{everything},
		Checkpoint: state.Checkpoint,
	}
	if err := replica.Apply(batch); err != nil {
		t.Fatal(err)
	}
}

// readCommits returns all the commits in the outbox that follow a position.
func readCommits(t testing.TB, e *Engine, after binlog.Position) (commits []binlog.Commit) {
	t.Helper()
	records, err := e.ReadLog(after, 1<<30)
	if err != nil {
		t.Fatal(err)
	}
	for _, record := range records {
		commit, err := binlog.ParseCommit(record)
		if err != nil {
			t.Fatal(err)
		}
		commits = append(commits, commit)
	}
	return commits
}

// dumpStore lists all that must be equal on a master and its replica: the rows, the
// tombstones, the derived data, and part of the State. It leaves out the times at which
// tombstones arrived, which differ between nodes.
func dumpStore(t testing.TB, e *Engine) (lines []string) {
	t.Helper()
	mustRead(t, e, func(v *View) {
		v.walk(leveldb.Range{Start: []byte{0}, Limit: []byte{prefixOutbox}}, false, func(key, value []byte) bool {
			if key[0] == prefixTombstone {
				value = value[sortableIntSize:]
			}
			if key[0] != prefixArrival {
				lines = append(lines, fmt.Sprintf("%q=%q", key, value))
			}
			return true
		})
		state := v.State()
		lines = append(lines, fmt.Sprint(state.Deadlines, state.Position, state.History))
	})
	return lines
}
