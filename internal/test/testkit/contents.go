package testkit

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Contents is everything that a store holds, in a form that fits both SSDB and
// ssdbjet. A test reads it from an engine, a server or a recording, and compares
// two of them with Diff.
type Contents struct {
	Keys map[string]string `json:"kv"`
	// Deadlines has the keys that expire, with the time in Unix milliseconds.
	Deadlines map[string]int64 `json:"expires_at_ms"`
	// Hashes, ZSets and Queues are indexed by the container's name.
	Hashes map[string]map[string]string `json:"hash"`
	ZSets  map[string]map[string]string `json:"zset"`
	Queues map[string][]string          `json:"queue"`
}

func newContents() Contents {
	return Contents{
		Keys:      map[string]string{},
		Deadlines: map[string]int64{},
		Hashes:    map[string]map[string]string{},
		ZSets:     map[string]map[string]string{},
		Queues:    map[string][]string{},
	}
}

// RecordedContents reads a JSON file that records what a real SSDB held.
func RecordedContents(t testing.TB, path string) Contents {
	t.Helper()
	var contents Contents
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &contents)
	}
	if err != nil || len(contents.Keys) == 0 {
		t.Fatalf("read %s: %v", path, err)
	}
	return contents
}

// EngineContents reads an engine's rows, including keys whose deadline has passed.
func EngineContents(t testing.TB, eng *engine.Engine) Contents {
	t.Helper()
	contents := newContents()
	err := eng.Read(func(view *engine.View) error {
		view.ScanRows(nil, binlog.EndKey(), false, func(row binlog.Row) bool {
			contents.addRow(row)
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return contents
}

// addRow adds one row. A queue's rows must be added in key order.
func (c Contents) addRow(row binlog.Row) {
	name := string(row.Key.Name())
	field := string(row.Key.Field())
	value := string(row.Visible())
	switch row.Key.Type() {
	case binlog.KV:
		c.Keys[field] = value
		if row.Deadline != 0 {
			c.Deadlines[field] = row.Deadline
		}
	case binlog.Hash:
		setField(c.Hashes, name, field, value)
	case binlog.ZSet:
		setField(c.ZSets, name, field, value)
	case binlog.Queue:
		c.Queues[name] = append(c.Queues[name], value)
	default:
		panic(fmt.Sprintf("testkit.Contents has no place for rows of type %v", row.Key.Type()))
	}
}

func setField(containers map[string]map[string]string, name, field, value string) {
	if containers[name] == nil {
		containers[name] = map[string]string{}
	}
	containers[name][field] = value
}

// ServedContents reads a server through ordinary commands. The result has deadlines
// only if the server is a real SSDB, which keeps them in a sorted set that clients
// can read.
func ServedContents(t testing.TB, client *protocol.Client) Contents {
	t.Helper()
	const noLimit = "100000000"
	readPairs := func(args ...string) map[string]string {
		pairs := map[string]string{}
		for pair := range slices.Chunk(MustDo(t, client, args...), 2) {
			pairs[pair[0]] = pair[1]
		}
		return pairs
	}

	contents := newContents()
	for _, rowType := range rowtype.All[binlog.Type]() {
		switch rowType {
		case binlog.KV:
			contents.Keys = readPairs("scan", "", "", noLimit)
		case binlog.Hash:
			for _, name := range MustDo(t, client, "hlist", "", "", noLimit) {
				contents.Hashes[name] = readPairs("hgetall", name)
			}
		case binlog.ZSet:
			for _, name := range MustDo(t, client, "zlist", "", "", noLimit) {
				contents.ZSets[name] = readPairs("zscan", name, "", "", "", noLimit)
			}
		case binlog.Queue:
			for _, name := range MustDo(t, client, "qlist", "", "", noLimit) {
				contents.Queues[name] = MustDo(t, client, "qslice", name, "0", "-1")
			}
		default:
			t.Fatalf("testkit.ServedContents cannot read the type %v: add a case, which a real SSDB may skip", rowType)
		}
	}

	for key, score := range contents.ZSets[format.ExpirySet] {
		contents.Deadlines[key], _ = strconv.ParseInt(score, 10, 64)
	}
	delete(contents.ZSets, format.ExpirySet)
	return contents
}

// MustDo sends a request that must succeed, and returns the reply's values.
func MustDo(t testing.TB, client *protocol.Client, args ...string) []string {
	t.Helper()
	reply, err := client.Do(t.Context(), args...)
	if err == nil {
		err = reply.Err()
	}
	if err != nil {
		t.Fatalf("%.200q: %v", args, err)
	}
	return reply.Values
}

// flatten returns every value under a label that says where it is, such as
// `hash users "ann"`.
func (c Contents) flatten() map[string]string {
	values := map[string]string{}
	add := func(prefix string, rows map[string]string) {
		for key, value := range rows {
			values[prefix+" "+strconv.Quote(key)] = value
		}
	}

	add("key", c.Keys)
	for key, deadline := range c.Deadlines {
		values["deadline "+strconv.Quote(key)] = strconv.FormatInt(deadline, 10)
	}
	for name, rows := range c.Hashes {
		add("hash "+name, rows)
	}
	for name, rows := range c.ZSets {
		add("zset "+name, rows)
	}
	for name, items := range c.Queues {
		for i, item := range items {
			values[fmt.Sprintf("queue %s %07d", name, i)] = item
		}
	}
	return values
}

// Diff describes how c differs from want. It returns "" if they are equal.
func (c Contents) Diff(want Contents) string {
	const maxShown = 5

	var differences []string
	unmatched := c.flatten()
	for label, wantValue := range want.flatten() {
		gotValue, found := unmatched[label]
		if !found {
			differences = append(differences, label+" is missing")
		} else if gotValue != wantValue {
			differences = append(differences, fmt.Sprintf("%s is %.40q, want %.40q", label, gotValue, wantValue))
		}
		delete(unmatched, label)
	}
	for label := range unmatched {
		differences = append(differences, label+" is left over")
	}
	if len(differences) == 0 {
		return ""
	}

	slices.Sort(differences)
	shown := differences[:min(len(differences), maxShown)]
	return fmt.Sprintf("%d rows differ: %q", len(differences), shown)
}
