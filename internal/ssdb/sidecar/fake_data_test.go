package sidecar

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// A fakeData holds rows and a log in the same form as SSDB, and runs SSDB's commands
// on them. This file has the writes, and fake_reads_test.go has the reads.
type fakeData struct {
	// rows has the values by stored key.
	rows map[string]string
	// sortedKeys has the keys of rows in order, and also some that have been deleted.
	sortedKeys []string
	queues     map[string]indexRange

	// log has no values, since SSDB reads those when it sends a record.
	log    []format.Record
	maxSeq uint64
	// noLog keeps writes out of the log, as `binlog: no` does.
	noLog bool
	// lateMaxSeq makes info leave out the newest record, as SSDB does right after a
	// write. It never goes below shownMaxSeq, which is what info showed last.
	lateMaxSeq  bool
	shownMaxSeq uint64
}

func newFakeData() *fakeData {
	return &fakeData{rows: map[string]string{}, queues: map[string]indexRange{}}
}

// clone returns a backup, which a test can restore later.
func (d *fakeData) clone() *fakeData {
	return &fakeData{
		rows:       maps.Clone(d.rows),
		sortedKeys: slices.Clone(d.sortedKeys),
		queues:     maps.Clone(d.queues),
		log:        slices.Clone(d.log),
		maxSeq:     d.maxSeq,
		noLog:      d.noLog,
	}
}

// write changes a row and logs the change. For a pop it only logs.
func (d *fakeData) write(c format.Command, key, value string) {
	if c.HasValue() {
		d.put(key, value)
	} else if !c.IsPop() {
		delete(d.rows, key)
	}
	if !d.noLog {
		d.maxSeq++
		d.log = append(d.log, format.Record{Seq: d.maxSeq, Type: format.Sync, Command: c, Key: []byte(key)})
	}
}

func (d *fakeData) put(key, value string) {
	if i, found := slices.BinarySearch(d.sortedKeys, key); !found {
		d.sortedKeys = slices.Insert(d.sortedKeys, i, key)
	}
	d.rows[key] = value
}

// keysAfter returns up to n stored keys that sort above key and begin with prefix.
// A negative n means no limit.
func (d *fakeData) keysAfter(prefix, key string, n int) (keys []string) {
	i, _ := slices.BinarySearch(d.sortedKeys, key+"\x00")
	for _, key := range d.sortedKeys[i:] {
		if len(keys) == n || !strings.HasPrefix(key, prefix) {
			break
		}
		if _, ok := d.rows[key]; ok {
			keys = append(keys, key)
		}
	}
	return keys
}

func storedItemKey(name string, index int64) string {
	return string(format.AppendItemKey(nil, []byte(name), uint64(index)))
}

func storedMemberKey(name, member string) string {
	return string(format.AppendMemberKey(nil, []byte(name), []byte(member)))
}

func storedFieldKey(name, field string) string {
	return string(format.AppendKey(nil, binlog.HashKey([]byte(name), []byte(field))))
}

// setEnds stores a queue's range and its two pointer rows. An empty queue has none.
func (d *fakeData) setEnds(name string, s indexRange) {
	for pointer, index := range map[int64]int64{format.FrontPointer: s.first, format.BackPointer: s.last} {
		d.put(storedItemKey(name, pointer), string(format.AppendNumber(nil, uint64(index))))
		if s.len() == 0 {
			delete(d.rows, storedItemKey(name, pointer))
		}
	}
	d.queues[name] = s
	if s.len() == 0 {
		delete(d.queues, name)
	}
}

func (d *fakeData) push(name, value string, c format.Command) {
	s, ok := d.queues[name]
	index := int64(format.FirstIndex)
	switch {
	case !ok:
		s = indexRange{index, index}
	case c == format.QPushBack:
		s.last++
		index = s.last
	default:
		s.first--
		index = s.first
	}
	d.setEnds(name, s)
	d.write(c, storedItemKey(name, index), value)
}

func (d *fakeData) pop(name string, c format.Command) {
	s, ok := d.queues[name]
	if !ok {
		return
	}
	if c == format.QPopBack {
		delete(d.rows, storedItemKey(name, s.last))
		s.last--
	} else {
		delete(d.rows, storedItemKey(name, s.first))
		s.first++
	}
	d.setEnds(name, s)
	d.write(c, name, "")
}

// leadingInteger reads a number as SSDB does, stopping at the first byte that is not a digit.
func leadingInteger(text string) int64 {
	var n int64
	_, _ = fmt.Sscanf(text, "%d", &n)
	return n
}

// index returns the index of the item at an offset, which counts from the back if negative.
func (d *fakeData) index(name, offset string) int64 {
	if n := leadingInteger(offset); n < 0 {
		return d.queues[name].last + 1 + n
	}
	return d.queues[name].first + leadingInteger(offset)
}

// do runs a request, and returns the blocks of its reply.
func (d *fakeData) do(request []string) []string {
	pairs := func(c format.Command, args []string, key func(string) string) {
		for pair := range slices.Chunk(args, 2) {
			d.write(c, key(pair[0]), pair[1])
		}
	}
	switch request[0] {
	case "set", "multi_set":
		pairs(format.Set, request[1:], func(key string) string { return "k" + key })
	case "hset", "multi_hset":
		pairs(format.HSet, request[2:], func(field string) string { return storedFieldKey(request[1], field) })
	case "zset", "multi_zset":
		pairs(format.ZSet, request[2:], func(member string) string { return storedMemberKey(request[1], member) })
	case "del":
		d.write(format.Del, "k"+request[1], "")
	case "hdel":
		d.write(format.HDel, storedFieldKey(request[1], request[2]), "")
	case "zdel":
		d.write(format.ZDel, storedMemberKey(request[1], request[2]), "")
	case "qpush_back":
		for _, value := range request[2:] {
			d.push(request[1], value, format.QPushBack)
		}
	case "qpush_front":
		for _, value := range request[2:] {
			d.push(request[1], value, format.QPushFront)
		}
	case "qpop_back":
		d.pop(request[1], format.QPopBack)
	case "qpop_front":
		d.pop(request[1], format.QPopFront)
	case "qset":
		if s, ok := d.queues[request[1]]; ok && s.contains(d.index(request[1], request[2])) {
			d.write(format.QSet, storedItemKey(request[1], d.index(request[1], request[2])), request[3])
		}
	case "clear_binlog":
		d.log = nil
	default:
		return d.read(request)
	}
	return []string{"ok"}
}

// load writes the given contents, so that reads are answered as by a server that has them.
func (d *fakeData) load(c testkit.Contents) {
	for key, value := range c.Keys {
		d.do([]string{"set", key, value})
	}
	for key, deadline := range c.Deadlines {
		d.do([]string{"zset", format.ExpirySet, key, strconv.FormatInt(deadline, 10)})
	}
	for command, containers := range map[string]map[string]map[string]string{"hset": c.Hashes, "zset": c.ZSets} {
		for name, rows := range containers {
			for field, value := range rows {
				d.do([]string{command, name, field, value})
			}
		}
	}
	for name, items := range c.Queues {
		d.do(append([]string{"qpush_back", name}, items...))
	}
}
