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

// A model keeps data and a log as SSDB does, and answers its commands.
type fakeData struct {
	rows       map[string]string // by stored key
	sortedKeys []string          // the keys of rows, and some that are gone
	queues     map[string]indexRange
	log        []format.Record // without values
	maxSeq     uint64
	noLog      bool
	// lateMaxSeq makes the next info miss the newest record, if none has shown it.
	lateMaxSeq  bool
	shownMaxSeq uint64
}

func newFakeData() *fakeData {
	return &fakeData{rows: map[string]string{}, queues: map[string]indexRange{}}
}

func (m *fakeData) clone() *fakeData {
	return &fakeData{maps.Clone(m.rows), slices.Clone(m.sortedKeys), maps.Clone(m.queues), slices.Clone(m.log), m.maxSeq, m.noLog, false, 0}
}

func (m *fakeData) write(c format.Command, key, value string) {
	if c.HasValue() {
		m.put(key, value)
	} else if !c.IsPop() {
		delete(m.rows, key)
	}
	if !m.noLog {
		m.maxSeq++
		m.log = append(m.log, format.Record{Seq: m.maxSeq, Type: format.Sync, Command: c, Key: []byte(key)})
	}
}

func (m *fakeData) put(key, value string) {
	if i, found := slices.BinarySearch(m.sortedKeys, key); !found {
		m.sortedKeys = slices.Insert(m.sortedKeys, i, key)
	}
	m.rows[key] = value
}

// keysAfter returns up to n stored keys above key that begin with prefix.
func (m *fakeData) keysAfter(prefix, key string, n int) (keys []string) {
	i, _ := slices.BinarySearch(m.sortedKeys, key+"\x00")
	for _, key := range m.sortedKeys[i:] {
		if len(keys) == n || !strings.HasPrefix(key, prefix) {
			break
		}
		if _, ok := m.rows[key]; ok {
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

func (m *fakeData) setEnds(name string, s indexRange) {
	for pointer, index := range map[int64]int64{format.FrontPointer: s.first, format.BackPointer: s.last} {
		m.put(storedItemKey(name, pointer), string(format.AppendNumber(nil, uint64(index))))
		if s.len() == 0 {
			delete(m.rows, storedItemKey(name, pointer))
		}
	}
	m.queues[name] = s
	if s.len() == 0 {
		delete(m.queues, name)
	}
}

func (m *fakeData) push(name, value string, c format.Command) {
	s, ok := m.queues[name]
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
	m.setEnds(name, s)
	m.write(c, storedItemKey(name, index), value)
}

func (m *fakeData) pop(name string, c format.Command) {
	s, ok := m.queues[name]
	if !ok {
		return
	}
	if c == format.QPopBack {
		delete(m.rows, storedItemKey(name, s.last))
		s.last--
	} else {
		delete(m.rows, storedItemKey(name, s.first))
		s.first++
	}
	m.setEnds(name, s)
	m.write(c, name, "")
}

func leadingInteger(text string) int64 {
	var n int64
	_, _ = fmt.Sscanf(text, "%d", &n) // like SSDB, it stops at the first byte that is no digit
	return n
}

func (m *fakeData) index(name, offset string) int64 {
	if n := leadingInteger(offset); n < 0 {
		return m.queues[name].last + 1 + n
	}
	return m.queues[name].first + leadingInteger(offset)
}

func (m *fakeData) do(a []string) []string {
	pairs := func(c format.Command, args []string, key func(string) string) {
		for pair := range slices.Chunk(args, 2) {
			m.write(c, key(pair[0]), pair[1])
		}
	}
	switch a[0] {
	case "set", "multi_set":
		pairs(format.Set, a[1:], func(key string) string { return "k" + key })
	case "hset", "multi_hset":
		pairs(format.HSet, a[2:], func(field string) string { return storedFieldKey(a[1], field) })
	case "zset", "multi_zset":
		pairs(format.ZSet, a[2:], func(member string) string { return storedMemberKey(a[1], member) })
	case "del":
		m.write(format.Del, "k"+a[1], "")
	case "hdel":
		m.write(format.HDel, storedFieldKey(a[1], a[2]), "")
	case "zdel":
		m.write(format.ZDel, storedMemberKey(a[1], a[2]), "")
	case "qpush_back", "qpush_front":
		for _, value := range a[2:] {
			m.push(a[1], value, map[bool]format.Command{true: format.QPushBack, false: format.QPushFront}[a[0] == "qpush_back"])
		}
	case "qpop_back":
		m.pop(a[1], format.QPopBack)
	case "qpop_front":
		m.pop(a[1], format.QPopFront)
	case "qset":
		if s, ok := m.queues[a[1]]; ok && s.contains(m.index(a[1], a[2])) {
			m.write(format.QSet, storedItemKey(a[1], m.index(a[1], a[2])), a[3])
		}
	case "clear_binlog":
		m.log = nil
	default:
		return m.read(a)
	}
	return []string{"ok"}
}

func (m *fakeData) read(a []string) []string {
	out := []string{"ok"}
	get := func(key string) []string {
		if value, ok := m.rows[key]; ok {
			return append(out, value)
		}
		return []string{"not_found"}
	}
	scan := func(prefix, after, through, limit string) {
		for _, key := range m.keysAfter(prefix, prefix+after, int(leadingInteger(limit))) {
			if through == "" || key <= prefix+through {
				out = append(out, key[len(prefix):], m.rows[key])
			}
		}
	}
	switch a[0] {
	case "ignore_key_range":
	case "info":
		if m.lateMaxSeq && m.shownMaxSeq < m.maxSeq {
			m.shownMaxSeq = m.maxSeq - 1
		} else {
			m.shownMaxSeq = m.maxSeq
		}
		return append(out, "ssdb-server", "binlogs", fmt.Sprintf("    capacity : 1\n    min_seq  : 0\n    max_seq  : %d", m.shownMaxSeq))
	case "get":
		return get("k" + a[1])
	case "hget":
		return get(storedFieldKey(a[1], a[2]))
	case "zget":
		return get(storedMemberKey(a[1], a[2]))
	case "multi_zget":
		for _, member := range a[2:] {
			if score, ok := m.rows[storedMemberKey(a[1], member)]; ok {
				out = append(out, member, score)
			}
		}
	case "scan", "keys":
		scan("k", a[1], a[2], a[3])
	case "hscan":
		scan(storedFieldKey(a[1], ""), a[2], a[3], a[4])
	case "hgetall":
		scan(storedFieldKey(a[1], ""), "", "", "-1")
	case "zscan":
		return append(out, m.zscan(a[1], a[2], a[3], int(leadingInteger(a[5])))...)
	case "hlist", "qlist", "zlist":
		letter := strings.Replace(a[0][:1], "z", "s", 1)
		names := map[string]bool{}
		for _, key := range m.keysAfter(letter, letter, -1) {
			if name := key[2 : 2+key[1]]; name > a[1] {
				names[name] = true
			}
		}
		return append(out, slices.Sorted(maps.Keys(names))[:min(len(names), int(leadingInteger(a[3])))]...)
	case "qsize":
		s, ok := m.queues[a[1]]
		return append(out, map[bool]string{true: strconv.FormatInt(s.len(), 10), false: "0"}[ok])
	case "qslice":
		_, ok := m.queues[a[1]]
		for i := m.index(a[1], a[2]); ok && i <= m.index(a[1], a[3]); i++ {
			var item string
			if item, ok = m.rows[storedItemKey(a[1], i)]; ok {
				out = append(out, item)
			}
		}
	default:
		return []string{"client_error", "Unknown Command: " + a[0]}
	}
	return out
}

func (m *fakeData) zscan(name, member, score string, limit int) (out []string) {
	prefix := storedMemberKey(name, "")
	prefix = prefix[:len(prefix)-1]
	place := func(member, score string) string {
		return fmt.Sprintf("%020d%s", uint64(leadingInteger(score))^1<<63, member)
	}
	var places []string
	for _, key := range m.keysAfter(prefix, prefix, -1) {
		if p := place(key[len(prefix)+1:], m.rows[key]); score == "" || p > place(member, score) {
			places = append(places, p)
		}
	}
	slices.Sort(places)
	for _, p := range places[:min(len(places), limit)] {
		out = append(out, p[20:], strconv.FormatInt(leadingInteger(m.rows[storedMemberKey(name, p[20:])]), 10))
	}
	return out
}

// load makes the model answer reads as a server with these contents would.
func (m *fakeData) load(c testkit.Contents) {
	for key, value := range c.Keys {
		m.do([]string{"set", key, value})
	}
	for key, deadline := range c.Deadlines {
		m.do([]string{"zset", format.ExpirySet, key, strconv.FormatInt(deadline, 10)})
	}
	for command, containers := range map[string]map[string]map[string]string{"hset": c.Hashes, "zset": c.ZSets} {
		for name, rows := range containers {
			for field, value := range rows {
				m.do([]string{command, name, field, value})
			}
		}
	}
	for name, items := range c.Queues {
		m.do(append([]string{"qpush_back", name}, items...))
	}
}
