// Package eventtest helps to test the targets of a sink. batch.go builds their input.
// events.go and redis.go read back what they wrote, as another program would.
package eventtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

// Event is a JSON event as a consumer decodes it.
type Event struct {
	Feed   string
	Epoch  string
	Seq    uint64
	Time   int64
	Origin string
	Phase  string
	Op     string
	Type   string
	Name   string
	Key    string
	// Value is nil if the event has none, as for a delete.
	Value     *string
	ValueRef  string `json:"value_ref"`
	ExpiresAt int64  `json:"expires_at"`

	// An event has one of these instead of Name, Key or Value if that is not UTF-8.
	// ParseEvents copies them into those fields.
	NameB64  []byte `json:"name_b64"`
	KeyB64   []byte `json:"key_b64"`
	ValueB64 []byte `json:"value_b64"`
}

// ParseEvents decodes JSON lines. It fails the test if a line is not a complete event.
func ParseEvents(t testing.TB, lines []byte) (events []Event) {
	t.Helper()
	for line := range bytes.Lines(lines) {
		var e Event
		if err := json.Unmarshal(line, &e); err != nil || e.Op == "" {
			t.Fatalf("%.300q is not an event: %v", line, err)
		}
		e.Name += string(e.NameB64)
		e.Key += string(e.KeyB64)
		if e.ValueB64 != nil {
			e.Value = new(string(e.ValueB64))
		}
		events = append(events, e)
	}
	return events
}

// rowType returns the type of the event's row, or 0 if it has none.
func (e Event) rowType() binlog.Type {
	t, _ := rowtype.ByName[binlog.Type](e.Type)
	return t
}

// String returns a short form for comparisons, such as "hset name field=value". It leaves
// out the id of a queue's item, which a test cannot predict.
func (e Event) String() string {
	text := e.Op
	if e.Name != "" {
		text += " " + e.Name
	}
	if e.Key != "" && rowtype.Of(e.rowType()).Layout != rowtype.NameAndItemID {
		text += " " + e.Key
	}
	if e.Value != nil {
		text += "=" + *e.Value
	}
	return text
}

// Replay returns the rows that a consumer has after it has applied events. It follows the
// rules for rebuilding the data in docs/reference/events.md.
func Replay(events []Event) (rows []sinktest.Row) {
	rowsByID := map[string]sinktest.Row{}
	var lastSeq uint64
	for _, e := range events {
		if e.Phase == "sync" {
			if e.Seq <= lastSeq {
				continue // This event is a repeat.
			}
			lastSeq = e.Seq
		}

		id := fmt.Sprintf("%s %q %s", e.Type, e.Name, e.Key)
		switch {
		case e.Op == "reset":
			clear(rowsByID)
			lastSeq = 0
		case e.Value == nil:
			delete(rowsByID, id)
		default:
			rowsByID[id] = sinktest.Row{Type: e.rowType(), Name: e.Name, Key: e.Key, Value: *e.Value, Deadline: e.ExpiresAt}
		}
	}

	// Sorting by id puts the items of each queue in the queue's order.
	for _, id := range slices.Sorted(maps.Keys(rowsByID)) {
		rows = append(rows, rowsByID[id])
	}
	return rows
}

// RowContents converts rows into testkit.Contents, so that they can be compared with what
// a server returns. Deadlines are left out.
func RowContents(rows []sinktest.Row) testkit.Contents {
	contents := testkit.Contents{
		Keys:   map[string]string{},
		Hashes: map[string]map[string]string{},
		ZSets:  map[string]map[string]string{},
		Queues: map[string][]string{},
	}
	for _, row := range rows {
		switch row.Type {
		case binlog.KV:
			contents.Keys[row.Key] = row.Value
		case binlog.Hash:
			putField(contents.Hashes, row)
		case binlog.ZSet:
			putField(contents.ZSets, row)
		case binlog.Queue:
			contents.Queues[row.Name] = append(contents.Queues[row.Name], row.Value)
		default:
			panic(fmt.Sprintf("eventtest.RowContents has no case for the type %v", row.Type))
		}
	}
	return contents
}

func putField(containers map[string]map[string]string, row sinktest.Row) {
	if containers[row.Name] == nil {
		containers[row.Name] = map[string]string{}
	}
	containers[row.Name][row.Key] = row.Value
}
