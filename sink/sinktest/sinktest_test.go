package sinktest

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/sink"
)

// This file tests the suite itself: it must pass a correct target, and fail buggy ones.

// memoryTarget stores rows in a map. It is correct unless one of its hooks is set.
type memoryTarget struct {
	// corruptBatch and corruptRow change a batch or a row before it is stored.
	corruptBatch func(*binlog.Batch)
	corruptRow   func(*binlog.Row)

	rows       map[string]Row
	checkpoint binlog.Checkpoint
}

func (m *memoryTarget) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	return m.checkpoint, nil
}

func (m *memoryTarget) Apply(_ context.Context, batch binlog.Batch) error {
	if m.corruptBatch != nil {
		m.corruptBatch(&batch)
	}
	m.checkpoint = batch.Checkpoint
	if batch.Reset {
		clear(m.rows)
	}
	for _, commit := range batch.Commits {
		for _, change := range commit.Changes {
			m.store(change.Row)
		}
	}
	for _, span := range batch.Spans {
		for _, row := range span.Rows {
			m.store(row)
		}
	}
	return nil
}

func (m *memoryTarget) store(row binlog.Row) {
	if m.corruptRow != nil {
		m.corruptRow(&row)
	}
	if row.Exists() {
		m.rows[string(row.Key)] = visibleRow(row)
	} else {
		delete(m.rows, string(row.Key))
	}
}

// emptyStore empties the target, and returns a Store that always opens it.
func (m *memoryTarget) emptyStore() Store {
	m.rows = map[string]Row{}
	m.checkpoint = binlog.Checkpoint{}
	return Store{
		Open: func() sink.Target { return m },
		Rows: func() (rows []Row) {
			for _, key := range slices.Sorted(maps.Keys(m.rows)) {
				rows = append(rows, m.rows[key])
			}
			return rows
		},
	}
}

// failureRecorder is a testing.TB that records a fatal failure, instead of failing the test.
type failureRecorder struct {
	testing.TB
	failed bool
}

func (r *failureRecorder) Fatal(...any) {
	r.failed = true
	runtime.Goexit()
}

func (r *failureRecorder) Fatalf(string, ...any) { r.Fatal() }

func TestSuiteFindsBugs(t *testing.T) {
	dropCommitsBesideSpans := func(b *binlog.Batch) {
		if len(b.Spans) > 0 {
			b.Commits = nil
		}
	}
	for bug, target := range map[string]*memoryTarget{
		"none":                 {},
		"ignores Reset":        {corruptBatch: func(b *binlog.Batch) { b.Reset = false }},
		"forgets the cursor":   {corruptBatch: func(b *binlog.Batch) { b.Checkpoint.Cursor = binlog.EndKey() }},
		"changes its batch":    {corruptBatch: func(b *binlog.Batch) { slices.Reverse(b.Commits) }},
		"drops COPY's commits": {corruptBatch: dropCommitsBesideSpans},
		"drops deadlines":      {corruptRow: func(r *binlog.Row) { r.Deadline = 0 }},
		"ignores tallies":      {corruptRow: func(r *binlog.Row) { r.Tallies = nil }},
		"cuts long values":     {corruptRow: func(r *binlog.Row) { r.Value = r.Value[:min(len(r.Value), 1<<20)] }},
	} {
		recorder := &failureRecorder{TB: t}
		for _, testCase := range cases {
			// Fatal ends its goroutine, so each case needs one of its own.
			var running sync.WaitGroup
			running.Go(func() { runCase(recorder, target.emptyStore(), testCase.run) })
			running.Wait()
		}
		if wantFailure := bug != "none"; recorder.failed != wantFailure {
			t.Errorf("with the bug %q, the suite failed: %t", bug, recorder.failed)
		}
	}
}
