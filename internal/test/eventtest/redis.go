package eventtest

import (
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

// dumpScript reads all of a Redis database atomically. For each key it returns the key,
// its type, its deadline and its contents.
const dumpScript = `
local readers = {
  string = function(key) return {redis.call('GET', key)} end,
  hash = function(key) return redis.call('HGETALL', key) end,
  zset = function(key) return redis.call('ZRANGE', key, 0, -1, 'WITHSCORES') end,
  list = function(key) return redis.call('LRANGE', key, 0, -1) end,
}

local function deadline(key)
  local exact = redis.pcall('PEXPIRETIME', key)
  if type(exact) == 'number' then
    return exact
  end
  -- Redis 6.2 has no PEXPIRETIME, so the deadline is computed, and may be slightly off.
  local remaining = redis.call('PTTL', key)
  local time = redis.call('TIME')
  return remaining < 0 and 0 or time[1] * 1000 + time[2] / 1000 + remaining
end

local dump = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local redis_type = redis.call('TYPE', key).ok
  local contents = readers[redis_type](key)
  dump[#dump + 1] = {key, redis_type, deadline(key), contents}
end
return dump`

// RedisRows returns the rows in a Redis database. nameOf maps a Redis key to its name in
// the feed, or returns false to leave the key out.
func RedisRows(t testing.TB, client *redis.Client, nameOf func(key string) (string, bool)) (rows []sinktest.Row) {
	t.Helper()
	dump, err := client.Eval(t.Context(), dumpScript, nil).Slice()
	if err != nil {
		t.Fatal(err)
	}

	for _, entry := range dump {
		parts := entry.([]any)
		name, wanted := nameOf(parts[0].(string))
		if !wanted {
			continue
		}
		rowType := typeByRedisName(parts[1].(string))
		deadline := max(0, parts[2].(int64))
		for _, row := range rowsOfKey(rowType, name, parts[3].([]any)) {
			row.Type = rowType
			row.Deadline = deadline
			rows = append(rows, row)
		}
	}
	return rows
}

func typeByRedisName(name string) binlog.Type {
	types := rowtype.All[binlog.Type]()
	i := slices.IndexFunc(types, func(t binlog.Type) bool { return rowtype.Of(t).RedisName == name })
	return types[i]
}

// rowsOfKey converts the contents that dumpScript returned for one key. It sets only the
// rows' names, keys and values.
func rowsOfKey(rowType binlog.Type, name string, contents []any) (rows []sinktest.Row) {
	switch rowType {
	case binlog.KV:
		rows = append(rows, sinktest.Row{Key: name, Value: contents[0].(string)})
	case binlog.Hash:
		for pair := range slices.Chunk(contents, 2) {
			rows = append(rows, sinktest.Row{Name: name, Key: pair[0].(string), Value: pair[1].(string)})
		}
	case binlog.ZSet:
		for pair := range slices.Chunk(contents, 2) {
			// Redis may write a large score with an exponent, and the feed never does.
			score, _ := strconv.ParseFloat(pair[1].(string), 64)
			decimal := strconv.FormatFloat(score, 'f', 0, 64)
			rows = append(rows, sinktest.Row{Name: name, Key: pair[0].(string), Value: decimal})
		}
	case binlog.Queue:
		for _, item := range contents {
			rows = append(rows, sinktest.Row{Name: name, Value: item.(string)})
		}
	default:
		panic("eventtest.rowsOfKey has no case for the type " + rowType.String())
	}
	return rows
}
