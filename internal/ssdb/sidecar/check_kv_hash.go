package sidecar

import (
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file compares plain keys and hashes with SSDB. Both sides return those in the
// order of their fields, so a page is compared by merging two sorted lists. A row
// that differs here is only a suspect (see check_suspects.go).

// comparePlainKeys compares the plain keys, and makes sure that SSDB has a deadline
// for each key that has one here. The deadlines themselves are compared along with
// the sorted sets, since that is where SSDB keeps them.
func (c *checker) comparePlainKeys() error {
	page := &fieldPage{}
	for more := true; more; {
		err := c.follower.eng.Read(func(v *engine.View) error {
			page.readLocalRows(v)
			return nil
		})
		if err != nil {
			return err
		}

		err = c.conn.call(page.request(), func(reply [][]byte) error {
			more = c.compareFields(page, reply)
			return nil
		})
		if err != nil {
			return err
		}

		if err := c.findExtraDeadlines(page); err != nil {
			return err
		}
		if err := c.recheckSuspectsIfMany(); err != nil {
			return err
		}
		if err := c.saveLongKeys(); err != nil {
			return err
		}
	}
	return nil
}

// findExtraDeadlines makes a suspect of each deadline in the page that SSDB lacks.
func (c *checker) findExtraDeadlines(page *fieldPage) error {
	var expiring []string
	for _, row := range page.rows {
		if row.deadline != 0 && !c.upstreamIsSSDBJet {
			expiring = append(expiring, row.field)
		}
	}
	if len(expiring) == 0 {
		return nil
	}

	// The reply has a member and its score for each one found, in the order requested.
	request := append([]string{"multi_zget", format.ExpirySet}, expiring...)
	return c.conn.call(request, func(reply [][]byte) error {
		for _, key := range expiring {
			if len(reply) >= 2 && string(reply[0]) == key {
				reply = reply[2:]
			} else {
				c.suspectDeadline([]byte(key))
			}
		}
		return nil
	})
}

func (c *checker) compareHashes() error {
	return c.forEachNamePage(binlog.Hash, "hlist", func(names []string) error {
		var pagers []containerPager
		for _, name := range names {
			pagers = append(pagers, &fieldPage{hash: name})
		}
		return c.comparePages(pagers, stepBytes)
	})
}

// A fieldPage holds the local rows in one range of a hash's fields, or of the plain keys.
type fieldPage struct {
	// hash is the name of the hash, and empty for plain keys.
	hash string
	// The range is (after, through]. An empty through means that it has no upper end.
	after, through string
	rows           []localRow
}

// A localRow is what a fieldPage keeps of a row. A checksum stands in for the value.
type localRow struct {
	field    string
	checksum uint64
	size     int
	deadline int64
}

var checksumSeed = maphash.MakeSeed()

// rowOverhead estimates the memory that a row in a page takes besides its field and value.
const rowOverhead = 32

func (p *fieldPage) key(field string) binlog.Key {
	if p.hash == "" {
		return binlog.KVKey([]byte(field))
	}
	return binlog.HashKey([]byte(p.hash), []byte(field))
}

// readLocalRows reads our next rows, and ends the range where they fill a step.
// SSDB's rows are probably the same, so this keeps its reply small too.
func (p *fieldPage) readLocalRows(v *engine.View) {
	p.rows = p.rows[:0]
	p.through = ""

	size := 0
	visit := func(row binlog.Row) bool {
		if p.hash == "" && row.Key.Type() != binlog.KV {
			return false
		}
		field := string(row.Key.Field())
		p.rows = append(p.rows, localRow{
			field:    field,
			checksum: maphash.Bytes(checksumSeed, row.Value),
			size:     len(row.Value),
			deadline: row.Deadline,
		})
		size += len(row.Value)
		if size >= stepBytes || len(p.rows) == stepRows {
			p.through = field
		}
		return p.through == ""
	}

	if p.hash != "" {
		v.ScanHash([]byte(p.hash), engine.Range{From: engine.Above([]byte(p.after))}, visit)
		return
	}
	// The previous page may have ended at a key of SSDB's that is too long for our store.
	after := p.after[:min(len(p.after), binlog.MaxName)]
	v.ScanRows(p.key(after), binlog.EndKey(), false, visit)
}

// limit returns the most rows that SSDB is asked for.
func (p *fieldPage) limit() int { return len(p.rows) + extraPageRows }

func (p *fieldPage) request() []string {
	limit := strconv.Itoa(p.limit())
	if p.hash == "" {
		return []string{"scan", p.after, p.through, limit}
	}
	return []string{"hscan", p.hash, p.after, p.through, limit}
}

// load implements containerPager. The cost is in bytes.
func (p *fieldPage) load(v *engine.View) (request []string, cost int) {
	p.readLocalRows(v)
	for _, row := range p.rows {
		cost += row.size + len(row.field) + rowOverhead
	}
	return p.request(), cost
}

// compare implements containerPager.
func (p *fieldPage) compare(c *checker, reply [][]byte) (more bool, err error) {
	more = c.compareFields(p, reply)
	p.rows = nil // Free the rows, since many pagers exist at once.
	return more, nil
}

// compareFields compares a page with SSDB's reply, in which fields and values
// alternate. It moves the page on, and reports whether there is more to compare.
func (c *checker) compareFields(p *fieldPage, reply [][]byte) (more bool) {
	// A reply that reaches the limit may not cover the whole range. The next page then
	// starts where the reply ends, and has our remaining rows again.
	truncated := len(reply)/2 >= p.limit()
	p.after = p.through
	if truncated {
		p.after = string(reply[len(reply)-2])
	}

	local := p.rows
	for ; len(reply) >= 2; reply = reply[2:] {
		field := reply[0]
		value := reply[1]
		if len(field) > binlog.MaxName {
			c.longKeys = append(c.longKeys, slices.Clone(field))
			continue
		}
		c.report.Rows++

		// SSDB lacks the local rows that sort before this one.
		for len(local) > 0 && local[0].field < string(field) {
			c.suspect(p.key(local[0].field), 0)
			local = local[1:]
		}

		found := len(local) > 0 && local[0].field == string(field)
		if !found || local[0].checksum != maphash.Bytes(checksumSeed, value) {
			c.suspect(p.key(string(field)), len(value))
		}
		if found {
			local = local[1:]
		}
	}

	if !truncated {
		for _, row := range local {
			c.suspect(p.key(row.field), 0)
		}
	}
	return p.after != "" && !c.sample
}
