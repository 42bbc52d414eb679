// Package sinktest checks that a sink.Target keeps its contract. It needs no
// broker and no master: it gives the target the batches that a sink would.
package sinktest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/sink"
)

// Store is the storage behind a target, empty at first.
type Store struct {
	// Open returns a new target on the storage, as after a restart. The one
	// before it is not used again.
	Open func() sink.Target
	// Rows returns what a reader finds in the storage. A queue's items must be in
	// the queue's order; nothing else need be in any.
	Rows func() []Row
}

// Row is a row as a reader sees it.
type Row struct {
	Type binlog.Type
	// Name is empty for a plain key. The Key of a queue's item is not compared.
	Name, Key, Value string
	// Deadline is in Unix milliseconds, or 0.
	Deadline int64
}

// rowOf returns what a reader sees of a row that exists.
func rowOf(r binlog.Row) Row {
	return Row{r.Key.Type(), string(r.Key.Name()), string(r.Key.Field()), string(r.Visible()), r.Deadline}
}

// Run runs the suite, each case as a subtest with a Store of its own. No name in
// it is used by two types, and no score is beyond 2^53.
func Run(t *testing.T, newStore func(t *testing.T) Store) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { play(t, newStore(t), c.run) })
	}
}

// trial is one case's target and source.
type trial struct {
	*source
	t      testing.TB
	store  Store
	target sink.Target
	given  []binlog.Batch // since the latest Reset
}

func play(t testing.TB, store Store, run func(*trial)) {
	r := &trial{source: newSource(1), t: t, store: store, target: store.Open()}
	if at := r.checkpoint(); !same(at, binlog.Checkpoint{}) {
		t.Fatalf("an empty target has the checkpoint %+v, not the zero one", at)
	}
	run(r)
	r.check()
	r.reopen()
	r.check()
}

func same(a, b binlog.Checkpoint) bool {
	x, _ := a.MarshalBinary()
	y, _ := b.MarshalBinary()
	return bytes.Equal(x, y)
}

func (r *trial) checkpoint() binlog.Checkpoint {
	at, err := r.target.Checkpoint(r.t.Context())
	if err != nil {
		r.t.Fatalf("Checkpoint: %v", err)
	}
	return at
}

// send gives the target the next batch, with up to limit rows of COPY.
func (r *trial) send(limit int) {
	b := r.next(limit)
	if b.Reset {
		r.given = nil
	} else if len(b.Commits) == 0 && len(b.Spans) == 0 {
		return
	}
	r.given = append(r.given, b)
	r.apply(b)
}

func (r *trial) apply(b binlog.Batch) {
	before := encode(b)
	if err := r.target.Apply(r.t.Context(), b); err != nil {
		r.t.Fatalf("Apply, up to %v and %v: %v", b.Checkpoint.Position, b.Checkpoint.Cursor, err)
	}
	if !bytes.Equal(before, encode(b)) {
		r.t.Fatal("Apply has changed its batch")
	}
}

func encode(b binlog.Batch) []byte {
	out, _ := b.Checkpoint.MarshalBinary()
	for _, c := range b.Commits {
		out = c.Append(out)
	}
	for _, span := range b.Spans {
		for _, row := range span.Rows {
			out = row.Append(out)
		}
	}
	return out
}

// reopen restarts the target, and goes on from its checkpoint, which may be that
// of an earlier batch.
func (r *trial) reopen() {
	r.target = r.store.Open()
	at := r.checkpoint()
	i := slices.IndexFunc(r.given, func(b binlog.Batch) bool { return same(b.Checkpoint, at) })
	if i < 0 && len(r.given) > 0 {
		r.t.Fatalf("after a restart the checkpoint is %+v, which no batch since Reset had; the last had %+v", at, r.given[len(r.given)-1].Checkpoint)
	}
	for _, b := range r.given[i+1:] {
		r.apply(b)
	}
}

// check brings the target up to date, and compares it with the source.
func (r *trial) check() {
	for r.send(100); !r.sent.Complete(); {
		r.send(100)
	}
	rows := r.sorted()
	var want []Row
	for _, row := range rows {
		if row.Exists() {
			want = append(want, rowOf(row))
		}
	}
	if difference := differ(canonical(r.store.Rows()), canonical(want), Row.describe); difference != "" {
		r.t.Fatalf("Rows %s", difference)
	}
	if scanner, ok := r.target.(sink.Scanner); ok {
		r.checkScan(scanner, nil, rows, len(rows)+1)
		if half := len(rows) / 2; half > 0 {
			r.checkScan(scanner, rows[half-1].Key, rows[half:half+1], 1)
		}
	}
}

func (r *trial) checkScan(scanner sink.Scanner, after binlog.Key, rows []binlog.Row, limit int) {
	var got, want []string
	if err := scanner.Scan(r.t.Context(), after, func(row binlog.Row) bool {
		got = append(got, string(row.Append(nil)))
		return len(got) < limit
	}); err != nil {
		r.t.Fatalf("Scan: %v", err)
	}
	for _, row := range rows {
		want = append(want, string(row.Append(nil)))
	}
	if difference := differ(got, want, func(stored string) string {
		row, _, _ := binlog.CutRow([]byte(stored))
		return fmt.Sprintf("%.100s = %.60q (stamp %v, exists %t)", row.Key, row.Visible(), row.Stamp, row.Exists())
	}); difference != "" {
		r.t.Fatalf("Scan after %v %s", after, difference)
	}
}

func (r Row) describe() string {
	return fmt.Sprintf("%s %.60q %.60q = %.60q (%d bytes, deadline %d)", r.Type, r.Name, r.Key, r.Value, len(r.Value), r.Deadline)
}

func canonical(rows []Row) []Row {
	rows = slices.Clone(rows)
	for i := range rows {
		if rows[i].Type == binlog.Queue {
			rows[i].Key = ""
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Key, b.Key))
	})
	return rows
}

// differ describes the first difference, if there is one.
func differ[T comparable](got, want []T, describe func(T) string) string {
	at := func(list []T, i int) string {
		if i < len(list) {
			return describe(list[i])
		}
		return "nothing"
	}
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			return fmt.Sprintf("gives %d rows, and the source has %d; row %d is\n\t%s\nbut should be\n\t%s", len(got), len(want), i, at(got, i), at(want, i))
		}
	}
	return ""
}
