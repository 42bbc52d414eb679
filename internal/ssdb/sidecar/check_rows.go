package sidecar

import (
	"bytes"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Keys, hashes and sorted sets are checked in two steps. Pages are compared
// with no regard for the stream, and a row that differs is only a suspect. Then
// each suspect is read again while the stream is watched: if no record names it,
// the difference is real.

// extraPageRows rows are asked for beyond those that we expect.
const extraPageRows = 64

func (c *checker) suspect(key binlog.Key, size int) {
	c.suspects[string(format.AppendKey(nil, key))] = struct{}{}
	c.suspectBytes += size
}

func (c *checker) suspectDeadline(key []byte) {
	c.suspects[string(format.AppendMemberKey(nil, []byte(format.ExpirySet), key))] = struct{}{}
}

func (c *checker) judgeIfMany() error {
	if len(c.suspects) < 4*stepRows && c.suspectBytes < 16*stepBytes {
		return nil
	}
	return c.judgeSuspects()
}

// A page is our rows in a range of the plain keys or of one hash.
type page struct {
	hash, after string // hash is empty for plain keys
	// through is the last field, or empty if the range is open.
	through string
	rows    []pageRow
}

type pageRow struct {
	field    string
	sum      uint64
	size     int
	deadline int64
}

var seed = maphash.MakeSeed()

func (p *page) key(field string) binlog.Key {
	if p.hash == "" {
		return binlog.KVKey([]byte(field))
	}
	return binlog.HashKey([]byte(p.hash), []byte(field))
}

// fill reads our rows. Their sizes set the page's, which keeps answers small.
func (p *page) fill(v *engine.View) {
	size := 0
	visit := func(row binlog.Row) bool {
		if row.Key.Type() != binlog.KV && p.hash == "" {
			return false
		}
		field := string(row.Key.Field())
		p.rows = append(p.rows, pageRow{field, maphash.Bytes(seed, row.Value), len(row.Value), row.Deadline})
		size += len(row.Value)
		if size >= stepBytes || len(p.rows) == stepRows {
			p.through = field
		}
		return p.through == ""
	}
	p.rows = p.rows[:0]
	p.through = ""
	if p.hash == "" {
		v.ScanRows(p.key(p.after[:min(len(p.after), binlog.MaxName)]), binlog.EndKey(), false, visit)
	} else {
		v.ScanHash([]byte(p.hash), engine.Range{From: engine.Above([]byte(p.after))}, visit)
	}
}

func (p *page) request() []string {
	limit := strconv.Itoa(len(p.rows) + extraPageRows)
	if p.hash == "" {
		return []string{"scan", p.after, p.through, limit}
	}
	return []string{"hscan", p.hash, p.after, p.through, limit}
}

// compare takes SSDB's answer, and moves the page on. It reports whether there
// is more.
func (c *checker) compare(p *page, answer [][]byte) bool {
	ours := p.rows
	cut := len(answer)/2 >= len(p.rows)+extraPageRows
	p.after = p.through
	if cut {
		p.after = string(answer[len(answer)-2])
	}
	for ; len(answer) >= 2; answer = answer[2:] {
		field := answer[0]
		value := answer[1]
		if len(field) > binlog.MaxName {
			c.longKeys = append(c.longKeys, slices.Clone(field))
			continue
		}
		for ; len(ours) > 0 && ours[0].field < string(field); ours = ours[1:] {
			c.suspect(p.key(ours[0].field), 0)
		}
		found := len(ours) > 0 && ours[0].field == string(field)
		if !found || ours[0].sum != maphash.Bytes(seed, value) {
			c.suspect(p.key(string(field)), len(value))
		}
		c.report.Rows++
		if found {
			ours = ours[1:]
		}
	}
	for _, row := range ours {
		if !cut {
			c.suspect(p.key(row.field), 0)
		}
	}
	return p.after != "" && !c.sample
}

func (c *checker) keys() error {
	p := &page{}
	for more := true; more; {
		if err := c.follower.eng.Read(func(v *engine.View) error {
			p.fill(v)
			return nil
		}); err != nil {
			return err
		}
		var expiring []string
		for _, row := range p.rows {
			if row.deadline != 0 && !c.native {
				expiring = append(expiring, row.field)
			}
		}
		err := c.conn.ask([][]string{p.request()}, func(_ int, answer [][]byte) error {
			more = c.compare(p, answer)
			return nil
		})
		if err == nil {
			err = c.present(format.ExpirySet, expiring)
		}
		if err == nil {
			err = c.storeLongKeys()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) hashes() error {
	return c.eachName(binlog.Hash, "hlist", func(names []string) error {
		var todo []*page
		for _, name := range names {
			todo = append(todo, &page{hash: name})
		}
		for len(todo) > 0 {
			var requests [][]string
			err := c.follower.eng.Read(func(v *engine.View) error {
				for size := 0; len(requests) < len(todo) && size < stepBytes; {
					p := todo[len(requests)]
					p.fill(v)
					for _, row := range p.rows {
						size += row.size + len(row.field) + 32
					}
					requests = append(requests, p.request())
				}
				return nil
			})
			if err != nil {
				return err
			}
			var again []*page
			err = c.conn.ask(requests, func(i int, answer [][]byte) error {
				if c.compare(todo[i], answer) {
					again = append(again, todo[i])
				}
				todo[i].rows = nil
				return nil
			})
			if err == nil {
				err = c.judgeIfMany()
			}
			todo = append(again, todo[len(requests):]...)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// present makes suspects of the members that SSDB's sorted set lacks.
func (c *checker) present(name string, members []string) error {
	if len(members) == 0 {
		return c.judgeIfMany()
	}
	err := c.conn.ask([][]string{append([]string{"multi_zget", name}, members...)}, func(_ int, answer [][]byte) error {
		for _, member := range members {
			if len(answer) >= 2 && string(answer[0]) == member {
				answer = answer[2:]
			} else {
				c.suspects[string(format.AppendMemberKey(nil, []byte(name), []byte(member)))] = struct{}{}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.judgeIfMany()
}

// A question is SSDB's stored key for a suspect, and what SSDB then answered.
type question struct {
	raw   string
	key   binlog.Key
	kind  format.Kind
	value []byte
	found bool
}

func (q question) request() []string {
	switch {
	case q.kind == format.Deadline:
		return []string{"zget", format.ExpirySet, string(q.key.Field())}
	case q.key.Type() == binlog.KV:
		return []string{"get", string(q.key.Field())}
	case q.key.Type() == binlog.Hash:
		return []string{"hget", string(q.key.Name()), string(q.key.Field())}
	}
	return []string{"zget", string(q.key.Name()), string(q.key.Field())}
}

func (c *checker) judgeSuspects() error {
	// In this order a key is mended before its deadline.
	raws := slices.Sorted(maps.Keys(c.suspects))
	clear(c.suspects)
	c.suspectBytes = 0
	if len(raws) == 0 {
		return nil
	}
	f := c.follower
	touched := map[string]bool{}
	questions := make([]question, len(raws))
	requests := make([][]string, len(raws))
	for i, raw := range raws {
		key, kind, err := format.ParseKey([]byte(raw))
		if err != nil {
			return err
		}
		touched[raw] = false
		questions[i] = question{raw: raw, key: key, kind: kind}
		requests[i] = questions[i].request()
	}
	f.mu.Lock()
	f.applier.touched = touched
	f.mu.Unlock()
	err := c.conn.ask(requests, func(i int, answer [][]byte) error {
		if len(answer) > 0 {
			questions[i].value = bytes.Clone(answer[0])
			questions[i].found = true
		}
		return nil
	})
	if err == nil {
		err = c.catchUp()
	}
	if err != nil {
		return err
	}
	return f.withLock(func() (err error) {
		f.applier.touched = nil
		for len(questions) > 0 && err == nil {
			err = f.write(func(tx *engine.Tx) error {
				for ; len(questions) > 0 && tx.LoggedBytes() < stepBytes; questions = questions[1:] {
					if !touched[questions[0].raw] {
						c.judge(tx, questions[0])
					}
				}
				return nil
			})
		}
		return err
	})
}

func (c *checker) judge(tx *engine.Tx, q question) {
	r := c.follower.applier
	ours, exists := tx.Stored(q.key)
	if q.kind == format.Deadline {
		var deadline int64
		if q.found {
			deadline = format.ParseDeadline(q.value)
		}
		if exists && deadline != ours.Deadline {
			c.differs(q.key, "deadline differs")
		}
		if c.mends {
			r.expire(tx, q.key, deadline)
		}
		return
	}
	if q.found && q.key.Type() == binlog.ZSet {
		q.value, _ = format.CleanScore(q.value)
	}
	if exists == q.found && bytes.Equal(ours.Value, q.value) || !q.found && ours.Expired(tx.Now()) && !c.mends {
		return
	}
	how := "value differs"
	if !exists {
		how = "missing here"
	} else if !q.found {
		how = "not in SSDB"
	}
	c.differs(q.key, how)
	if c.mends && q.found {
		r.put(tx, binlog.Row{Key: q.key}.Op(), q.key, q.value)
	} else if c.mends {
		tx.Delete(q.key)
	}
}
