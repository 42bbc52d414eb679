// Package eventtest makes batches for the tests of targets, and reads back what
// the targets wrote.
package eventtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

// Event is an event as a consumer decodes it, with the _b64 fields put in place.
type Event struct {
	Feed, Epoch, Origin, Phase, Op, Type string
	Seq                                  uint64
	Time                                 int64
	Name, Key                            string
	Value                                *string
	NameB64                              []byte `json:"name_b64"`
	KeyB64                               []byte `json:"key_b64"`
	ValueB64                             []byte `json:"value_b64"`
	ValueRef                             string `json:"value_ref"`
	ExpiresAt                            int64  `json:"expires_at"`
}

// ParseEvents reads JSON lines, and fails on any that is no whole event.
func ParseEvents(t testing.TB, lines []byte) (events []Event) {
	t.Helper()
	for line := range bytes.Lines(lines) {
		var e Event
		if err := json.Unmarshal(line, &e); err != nil || e.Op == "" {
			t.Fatalf("%.300q is no event: %v", line, err)
		}
		e.Name, e.Key = e.Name+string(e.NameB64), e.Key+string(e.KeyB64)
		if e.ValueB64 != nil {
			e.Value = new(string(e.ValueB64))
		}
		events = append(events, e)
	}
	return events
}

// String gives the op, and what the event has of name, key and value.
func (e Event) String() string {
	text := e.Op
	if e.Name != "" {
		text += " " + e.Name
	}
	if e.Key != "" && e.Type != "queue" {
		text += " " + e.Key
	}
	if e.Value != nil {
		text += "=" + *e.Value
	}
	return text
}

// Fold returns the rows that events add up to, by the rules of docs/events.md.
func Fold(events []Event) (rows []sinktest.Row) {
	types := map[string]binlog.Type{"kv": binlog.KV, "hash": binlog.Hash, "zset": binlog.ZSet, "queue": binlog.Queue}
	held := map[string]sinktest.Row{}
	seq := uint64(0)
	for _, e := range events {
		if e.Phase == "sync" {
			if e.Seq <= seq {
				continue
			}
			seq = e.Seq
		}
		switch id := fmt.Sprintf("%s %q %s", e.Type, e.Name, e.Key); {
		case e.Op == "reset":
			held = map[string]sinktest.Row{}
			seq = 0
		case e.Value == nil:
			delete(held, id)
		default:
			held[id] = sinktest.Row{Type: types[e.Type], Name: e.Name, Key: e.Key, Value: *e.Value, Deadline: e.ExpiresAt}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(held)) {
		rows = append(rows, held[id])
	}
	return rows
}

// RowContents returns rows as Contents, without their deadlines.
func RowContents(rows []sinktest.Row) testkit.Contents {
	c := testkit.Contents{Keys: map[string]string{}, Hashes: map[string]map[string]string{}, ZSets: map[string]map[string]string{}, Queues: map[string][]string{}}
	for _, row := range rows {
		switch into := c.ZSets; row.Type {
		case binlog.KV:
			c.Keys[row.Key] = row.Value
		case binlog.Queue:
			c.Queues[row.Name] = append(c.Queues[row.Name], row.Value)
		case binlog.Hash:
			into = c.Hashes
			fallthrough
		default:
			if into[row.Name] == nil {
				into[row.Name] = map[string]string{}
			}
			into[row.Name][row.Key] = row.Value
		}
	}
	return c
}

// RedisRows reads a Redis. name gives the name of a key's rows, or false to leave
// the key out.
func RedisRows(t testing.TB, client *redis.Client, name func(key string) (string, bool)) (rows []sinktest.Row) {
	t.Helper()
	const script = `local out = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', key).ok
  local held = kind == 'string' and {redis.call('GET', key)} or kind == 'hash' and redis.call('HGETALL', key)
    or kind == 'list' and redis.call('LRANGE', key, 0, -1) or redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
  -- Redis 6.2 cannot tell a deadline, so there it is worked out, and may be a little off.
  local deadline = redis.pcall('PEXPIRETIME', key)
  if type(deadline) ~= 'number' then
    local left, time = redis.call('PTTL', key), redis.call('TIME')
    deadline = left < 0 and 0 or time[1] * 1000 + time[2] / 1000 + left
  end
  out[#out + 1] = {key, kind, deadline, held}
end
return out`
	keys, err := client.Eval(t.Context(), script, nil).Slice()
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range keys {
		parts := key.([]any)
		name, ok := name(parts[0].(string))
		for held := parts[3].([]any); ok && len(held) > 0; held = held[1:] {
			row := sinktest.Row{Name: name, Deadline: max(0, parts[2].(int64))}
			switch parts[1] {
			case "string":
				row.Type = binlog.KV
				row.Name = ""
				row.Key = name
			case "list":
				row.Type = binlog.Queue
			case "hash":
				row.Type = binlog.Hash
				row.Key = held[0].(string)
				held = held[1:]
			default:
				row.Type = binlog.ZSet
				row.Key = held[0].(string)
				held = held[1:]
				score, _ := strconv.ParseFloat(held[0].(string), 64)
				held[0] = strconv.FormatFloat(score, 'f', 0, 64)
			}
			row.Value = held[0].(string)
			rows = append(rows, row)
		}
	}
	return rows
}
