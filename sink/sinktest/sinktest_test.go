package sinktest

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
)

type engineTarget struct{ *engine.Engine }

func (e engineTarget) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	return e.State().Checkpoint, nil
}

func (e engineTarget) Apply(_ context.Context, b binlog.Batch) error { return e.Engine.Apply(b) }

func (e engineTarget) Scan(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
	return e.Read(func(v *engine.View) error {
		v.ScanRows(after, binlog.EndKey(), true, visit)
		return nil
	})
}

func TestEngineConforms(t *testing.T) {
	Run(t, func(t *testing.T) Store {
		dir := t.TempDir()
		target := engineTarget{}
		shut := func() {
			if target.Engine != nil {
				if err := target.Close(); err != nil {
					t.Error(err)
				}
			}
		}
		t.Cleanup(shut)
		return Store{
			Open: func() sink.Target {
				shut()
				var err error
				if target.Engine, err = engine.Open(dir, engine.Options{}); err != nil {
					t.Fatal(err)
				}
				return target
			},
			Rows: func() (rows []Row) {
				if err := target.Scan(t.Context(), nil, func(row binlog.Row) bool {
					if row.Exists() {
						rows = append(rows, rowOf(row))
					}
					return true
				}); err != nil {
					t.Fatal(err)
				}
				return rows
			},
		}
	})
}

// flawed is a target in memory that first spoils each batch in its own way.
type flawed struct {
	spoil func(*binlog.Batch)
	each  func(*binlog.Row)
	rows  map[string]Row
	at    binlog.Checkpoint
}

func (f *flawed) Checkpoint(context.Context) (binlog.Checkpoint, error) { return f.at, nil }

func (f *flawed) Apply(_ context.Context, b binlog.Batch) error {
	if f.spoil != nil {
		f.spoil(&b)
	}
	f.at = b.Checkpoint
	if b.Reset {
		clear(f.rows)
	}
	store := func(row binlog.Row) {
		if f.each != nil {
			f.each(&row)
		}
		f.rows[string(row.Key)] = rowOf(row)
		if !row.Exists() {
			delete(f.rows, string(row.Key))
		}
	}
	for _, c := range b.Commits {
		for _, change := range c.Changes {
			store(change.Row)
		}
	}
	for _, span := range b.Spans {
		for _, row := range span.Rows {
			store(row)
		}
	}
	return nil
}

// verdict takes the failure of a trial in place of a test.
type verdict struct {
	testing.TB
	failed bool
}

func (v *verdict) Fatal(...any) {
	v.failed = true
	runtime.Goexit()
}
func (v *verdict) Fatalf(string, ...any) { v.Fatal() }

func TestSuiteFindsFlaws(t *testing.T) {
	for name, target := range map[string]*flawed{
		"none":                 {},
		"ignores Reset":        {spoil: func(b *binlog.Batch) { b.Reset = false }},
		"forgets the cursor":   {spoil: func(b *binlog.Batch) { b.Checkpoint.Cursor = binlog.EndKey() }},
		"changes its batch":    {spoil: func(b *binlog.Batch) { slices.Reverse(b.Commits) }},
		"drops COPY's commits": {spoil: func(b *binlog.Batch) { b.Commits = b.Commits[:len(b.Commits)*(1-len(b.Spans))] }},
		"drops deadlines":      {each: func(r *binlog.Row) { r.Deadline = 0 }},
		"ignores tallies":      {each: func(r *binlog.Row) { r.Tallies = nil }},
		"cuts long values":     {each: func(r *binlog.Row) { r.Value = r.Value[:min(len(r.Value), 1<<20)] }},
	} {
		v := &verdict{TB: t}
		for _, c := range cases {
			target.rows = map[string]Row{}
			target.at = binlog.Checkpoint{}
			var trial sync.WaitGroup
			trial.Go(func() {
				play(v, Store{Open: func() sink.Target { return target }, Rows: func() (rows []Row) {
					for _, key := range slices.Sorted(maps.Keys(target.rows)) {
						rows = append(rows, target.rows[key])
					}
					return rows
				}}, c.run)
			})
			trial.Wait()
		}
		if v.failed != (name != "none") {
			t.Errorf("with the flaw %q, the suite's failing is %t", name, v.failed)
		}
	}
}
