package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file checks the events that `tail` prints during the fault campaign.

// tailChecker consumes the output of `tail`, as a user's program would. It applies the events of one
// script to its own rows, and compares those with the model.
type tailChecker struct {
	scriptModel
	t testing.TB

	mu      sync.Mutex
	partial []byte
	values  map[eventRowID]string
	synced  bool
	// newest is the highest count seen so far. After a kill, tail may repeat the events up to it.
	newest    int64
	lastCheck time.Time
	checks    int
}

// eventRowID identifies a row by the fields of its events.
type eventRowID struct{ rowType, name, key string }

// Write takes tail's output, and applies each complete line.
func (f *tailChecker) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.partial = append(f.partial, p...)
	end := bytes.LastIndexByte(f.partial, '\n') + 1
	for line := range bytes.Lines(f.partial[:end]) {
		f.applyEvent(line)
	}
	f.partial = slices.Delete(f.partial, 0, end)
	return len(p), nil
}

// applyEvent applies one JSON line. Where the line ends a transaction, it may also check the rows.
func (f *tailChecker) applyEvent(line []byte) {
	var e struct {
		Op, Type, Name, Key string
		Value               *string
	}
	if err := json.Unmarshal(line, &e); err != nil {
		f.t.Errorf("tail printed %.200q: %v", line, err)
	}

	id := eventRowID{rowType: e.Type, name: e.Name, key: e.Key}
	switch {
	case e.Op == "reset":
		f.values = map[eventRowID]string{}
		f.synced = false
		f.newest = 0
	case e.Op == "synced":
		f.synced = true
		f.lastCheck = time.Time{}
	case !strings.HasPrefix(e.Name+e.Key, f.prefix):
		// The row does not belong to this script.
	case e.Value == nil:
		delete(f.values, id)
	default:
		f.values[id] = *e.Value
	}

	if e.Op != "synced" && e.Key != f.prefix+"count" {
		return
	}

	// A missing key counts as 0.
	count, _ := strconv.ParseInt(f.values[eventRowID{rowType: "kv", key: f.prefix + "count"}], 10, 64)

	// While tail repeats events, the rows mix old and new writes. Before a kill it may also have printed
	// part of the write after the newest. So only a count above the newest is checked.
	if f.synced && count > f.newest && time.Since(f.lastCheck) > 200*time.Millisecond {
		if diff := f.diff(f.contents()); diff != "" && !f.t.Failed() {
			f.t.Errorf("after synced, tail's events up to write %d add up wrongly: %s", count, diff)
		}
		f.lastCheck = time.Now()
		f.checks++
	}
	f.newest = max(f.newest, count)
}

func (f *tailChecker) contents() testkit.Contents {
	c := f.emptyContents()
	// A queue's items sort by their keys.
	byKey := func(a, b eventRowID) int { return strings.Compare(a.key, b.key) }
	for _, id := range slices.SortedFunc(maps.Keys(f.values), byKey) {
		value := f.values[id]
		switch id.rowType {
		case "kv":
			c.Keys[id.key] = value
		case "hash":
			c.Hashes[id.name][id.key] = value
		case "zset":
			c.ZSets[id.name][id.key] = value
		case "queue":
			c.Queues[id.name] = append(c.Queues[id.name], value)
		}
	}
	return c
}

// diffAcknowledged describes how the rows differ from all acknowledged writes, or returns "".
func (f *tailChecker) diffAcknowledged() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.synced {
		return "tail has not printed synced"
	}
	rows := f.contents()
	have := f.count(rows)
	want := f.acknowledged.Load()
	if have != want {
		return fmt.Sprintf("tail has printed %d of %d writes", have, want)
	}
	return f.diff(rows)
}
