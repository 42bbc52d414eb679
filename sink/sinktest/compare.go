package sinktest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/sink"
)

// This file compares what a target has stored with the source's rows, and describes the
// first difference.

// checkRows checks that a reader of the storage sees exactly the source's rows, apart
// from its tombstones.
func (h *harness) checkRows(sourceRows []binlog.Row) {
	var want []Row
	for _, row := range sourceRows {
		if row.Exists() {
			want = append(want, visibleRow(row))
		}
	}
	got := h.store.Rows()
	if difference := firstDifference(normalize(got), normalize(want), Row.describe); difference != "" {
		h.t.Fatalf("Rows %s", difference)
	}
}

// checkScanner checks a scan of all rows, and a scan that starts in the middle and is
// stopped after one row.
func (h *harness) checkScanner(scanner sink.Scanner, sourceRows []binlog.Row) {
	h.checkScan(scanner, nil, len(sourceRows)+1, sourceRows)
	if middle := len(sourceRows) / 2; middle > 0 {
		h.checkScan(scanner, sourceRows[middle-1].Key, 1, sourceRows[middle:middle+1])
	}
}

// checkScan scans up to limit rows above after. They must equal wantRows in every field,
// so they are compared in their encoded form.
func (h *harness) checkScan(scanner sink.Scanner, after binlog.Key, limit int, wantRows []binlog.Row) {
	var got []string
	err := scanner.Scan(h.t.Context(), after, func(row binlog.Row) bool {
		got = append(got, string(row.Append(nil)))
		return len(got) < limit
	})
	if err != nil {
		h.t.Fatalf("Scan: %v", err)
	}

	var want []string
	for _, row := range wantRows {
		want = append(want, string(row.Append(nil)))
	}
	if difference := firstDifference(got, want, describeEncodedRow); difference != "" {
		h.t.Fatalf("Scan after %v %s", after, difference)
	}
}

// visibleRow returns what a reader sees of a row that exists.
func visibleRow(row binlog.Row) Row {
	return Row{
		Type:     row.Key.Type(),
		Name:     string(row.Key.Name()),
		Key:      string(row.Key.Field()),
		Value:    string(row.Visible()),
		Deadline: row.Deadline,
	}
}

// normalize returns a sorted copy of rows. A target need not store the ids of a queue's
// items, so they are cleared. The sort is stable, so those items keep their order.
func normalize(rows []Row) []Row {
	rows = slices.Clone(rows)
	for i := range rows {
		if rowtype.Of(rows[i].Type).Layout == rowtype.NameAndItemID {
			rows[i].Key = ""
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Key, b.Key))
	})
	return rows
}

// firstDifference describes the first row in which two lists differ. It returns "" if
// they are equal.
func firstDifference[T comparable](got, want []T, describe func(T) string) string {
	describeAt := func(list []T, i int) string {
		if i < len(list) {
			return describe(list[i])
		}
		return "nothing"
	}
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			return fmt.Sprintf("gives %d rows, and the source has %d; row %d is\n\t%s\nbut should be\n\t%s",
				len(got), len(want), i, describeAt(got, i), describeAt(want, i))
		}
	}
	return ""
}

func (r Row) describe() string {
	return fmt.Sprintf("%s %.60q %.60q = %.60q (%d bytes, deadline %d)",
		r.Type, r.Name, r.Key, r.Value, len(r.Value), r.Deadline)
}

func describeEncodedRow(encoded string) string {
	row, _, _ := binlog.CutRow([]byte(encoded))
	return fmt.Sprintf("%.100s = %.60q (stamp %v, exists %t)", row.Key, row.Visible(), row.Stamp, row.Exists())
}
