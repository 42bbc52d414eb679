package testkit

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Contents is all that a store holds, in terms that SSDB and ssdbjet share.
type Contents struct {
	Keys      map[string]string            `json:"kv"`
	Deadlines map[string]int64             `json:"expires_at_ms"`
	Hashes    map[string]map[string]string `json:"hash"`
	ZSets     map[string]map[string]string `json:"zset"`
	Queues    map[string][]string          `json:"queue"`
}

func newContents() Contents {
	return Contents{map[string]string{}, map[string]int64{}, map[string]map[string]string{}, map[string]map[string]string{}, map[string][]string{}}
}

// RecordedContents reads a JSON file of what a real SSDB held.
func RecordedContents(t testing.TB, path string) (c Contents) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil || len(c.Keys) == 0 {
		t.Fatalf("read %s: %v", path, err)
	}
	return c
}

// EngineContents reads an engine, expired keys too.
func EngineContents(t testing.TB, eng *engine.Engine) Contents {
	t.Helper()
	c := newContents()
	err := eng.Read(func(v *engine.View) error {
		v.ScanRows(nil, binlog.EndKey(), false, func(row binlog.Row) bool {
			name := string(row.Key.Name())
			field := string(row.Key.Field())
			value := string(row.Visible())
			into := c.ZSets
			switch row.Key.Type() {
			case binlog.KV:
				c.Keys[field] = value
				if row.Deadline != 0 {
					c.Deadlines[field] = row.Deadline
				}
			case binlog.Queue:
				c.Queues[name] = append(c.Queues[name], value)
			case binlog.Hash:
				into = c.Hashes
				fallthrough
			default:
				if into[name] == nil {
					into[name] = map[string]string{}
				}
				into[name][field] = value
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// ServedContents reads a server with ordinary commands. Only SSDB shows its
// deadlines that way.
func ServedContents(t testing.TB, client *protocol.Client) Contents {
	t.Helper()
	const all = "100000000"
	pairs := func(args ...string) map[string]string {
		m := map[string]string{}
		for pair := range slices.Chunk(MustDo(t, client, args...), 2) {
			m[pair[0]] = pair[1]
		}
		return m
	}
	c := newContents()
	c.Keys = pairs("scan", "", "", all)
	for _, name := range MustDo(t, client, "hlist", "", "", all) {
		c.Hashes[name] = pairs("hgetall", name)
	}
	for _, name := range MustDo(t, client, "zlist", "", "", all) {
		c.ZSets[name] = pairs("zscan", name, "", "", "", all)
	}
	for _, name := range MustDo(t, client, "qlist", "", "", all) {
		c.Queues[name] = MustDo(t, client, "qslice", name, "0", "-1")
	}
	for key, score := range c.ZSets[format.ExpirySet] {
		c.Deadlines[key], _ = strconv.ParseInt(score, 10, 64)
	}
	delete(c.ZSets, format.ExpirySet)
	return c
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

func (c Contents) flat() map[string]string {
	m := map[string]string{}
	add := func(where string, rows map[string]string) {
		for key, value := range rows {
			m[where+" "+strconv.Quote(key)] = value
		}
	}
	add("key", c.Keys)
	for key, deadline := range c.Deadlines {
		m["deadline "+strconv.Quote(key)] = strconv.FormatInt(deadline, 10)
	}
	for name, rows := range c.Hashes {
		add("hash "+name, rows)
	}
	for name, rows := range c.ZSets {
		add("zset "+name, rows)
	}
	for name, items := range c.Queues {
		for i, item := range items {
			m[fmt.Sprintf("queue %s %07d", name, i)] = item
		}
	}
	return m
}

// Diff describes how c differs from want, or returns "".
func (c Contents) Diff(want Contents) string {
	got := c.flat()
	wanted := want.flat()
	var lines []string
	for where, value := range wanted {
		if have, ok := got[where]; !ok {
			lines = append(lines, where+" is missing")
		} else if have != value {
			lines = append(lines, fmt.Sprintf("%s is %.40q, want %.40q", where, have, value))
		}
		delete(got, where)
	}
	for where := range got {
		lines = append(lines, where+" is left over")
	}
	slices.Sort(lines)
	if len(lines) == 0 {
		return ""
	}
	return fmt.Sprintf("%d rows differ: %q", len(lines), lines[:min(len(lines), 5)])
}
