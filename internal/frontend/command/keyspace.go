package command

import (
	"bytes"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/glob"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// Redis has one namespace, and the store has one for each type. Commands about
// any key look in all four, in this order.
var (
	namespaces = [...]binlog.Type{binlog.KV, binlog.Hash, binlog.ZSet, binlog.Queue}
	containers = namespaces[1:]
)

func redisType(t binlog.Type) string {
	switch t {
	case binlog.KV:
		return "string"
	case binlog.Queue:
		return "list"
	}
	return t.String()
}

// container returns the first type of container that has this name.
func (s *Session) container(name []byte) (binlog.Type, bool) {
	for _, t := range containers {
		if s.v.Size(t, name) > 0 {
			return t, true
		}
	}
	return 0, false
}

func (s *Session) typeOf(name []byte) (binlog.Type, bool) {
	if _, ok := s.v.Get(s.kv(name)); ok {
		return binlog.KV, true
	}
	return s.container(name)
}

func keyType(s *Session, args [][]byte) error {
	if t, ok := s.typeOf(args[0]); ok {
		s.w.Status(redisType(t))
	} else {
		s.w.Status("none")
	}
	return nil
}

func redisExists(s *Session, names [][]byte) error {
	var n int64
	for _, name := range names {
		if _, ok := s.typeOf(name); ok {
			n++
		}
	}
	s.w.Int(n)
	return nil
}

// candidates returns the range of the names that can match pattern.
func candidates(pattern []byte) engine.Range {
	r := leveldb.PrefixRange(glob.Prefix(pattern))
	return engine.Range{From: r.Start, Below: r.Limit}
}

func (s *Session) scanNames(t binlog.Type, r engine.Range, visit func(name []byte) bool) {
	if t == binlog.KV {
		s.v.ScanKeys(r, func(row binlog.Row) bool { return visit(row.Key.Field()) })
	} else {
		s.v.ScanNames(t, r, func(name []byte, _ int64) bool { return visit(name) })
	}
}

// eachKey visits the names that match, once each however many types have them.
func (s *Session) eachKey(pattern []byte, visit func(name []byte)) {
	for _, t := range namespaces {
		s.scanNames(t, candidates(pattern), func(name []byte) bool {
			if !s.match(pattern, name) {
				return true
			}
			first := t
			if t != binlog.KV {
				first, _ = s.typeOf(name)
			}
			if first == t {
				visit(name)
			}
			return s.more()
		})
	}
}

var everything = []byte("*")

func redisKeys(s *Session, args [][]byte) error {
	if err := checkPattern(args[0]); err != nil {
		return err
	}
	return s.w.List(func() error {
		s.eachKey(args[0], s.w.Item)
		return nil
	})
}

func redisDBSize(s *Session, _ [][]byte) error {
	var n int64
	s.eachKey(everything, func([]byte) { n++ })
	s.w.Int(n)
	return nil
}

// maxPattern bounds a pattern, since a match costs its length times the name's.
const maxPattern = 4 << 10

// match counts the most that a match can cost as work.
func (s *Session) match(pattern, name []byte) bool {
	const comparisonsPerStep = 256
	s.spend(len(pattern) * len(name) / comparisonsPerStep)
	return glob.Match(pattern, name)
}

func checkPattern(pattern []byte) error {
	if len(pattern) > maxPattern {
		return misuse("a pattern may have at most %d bytes", maxPattern)
	}
	return nil
}

const (
	pageBytes = 1 << 20
	// smallContainer is the size up to which HSCAN and ZSCAN need only one page.
	smallContainer = 128
)

// A page is one call of SCAN, HSCAN or ZSCAN.
type page struct {
	place
	s       *Session
	resumed bool
	pattern []byte
	only    []byte // SCAN's TYPE
	left    int64  // names that it may still look at
	items   [][]byte
	bytes   int
}

func (s *Session) openPage(scan string, args [][]byte, typed bool) (*page, error) {
	id, ok := parseCursor(args[0])
	if !ok {
		return nil, misuse("invalid cursor")
	}
	p := &page{s: s, place: place{scan: scan}, pattern: everything, left: 10, resumed: id != 0}
	for args = args[1:]; len(args) > 0; args = args[2:] {
		var err error
		switch {
		case len(args) == 1:
			err = errSyntax
		case is(args[0], "match"):
			p.pattern, err = args[1], checkPattern(args[1])
		case is(args[0], "type") && typed:
			p.only = args[1]
		case is(args[0], "count"):
			if p.left, err = s.integer(args[1]); err == nil && p.left < 1 {
				err = errSyntax
			}
		default:
			err = errSyntax
		}
		if err != nil {
			return nil, err
		}
	}
	if p.resumed {
		if p.place, ok = s.exec.cursors.load(id); !ok || p.scan != scan {
			return nil, misuse("invalid cursor: it is from another scan, node or run, or too old; start again from 0")
		}
	}
	return p, nil
}

// rest returns the names that the scan has yet to look at.
func (p *page) rest() engine.Range {
	r := candidates(p.pattern)
	if from := engine.Above([]byte(p.after)); p.resumed && bytes.Compare(from, r.From) > 0 {
		r.From = from
	}
	return r
}

// add looks at a name, keeps it and what goes with it if it matches, and
// reports whether the page has room for more.
func (p *page) add(item ...[]byte) bool {
	if p.s.match(p.pattern, item[0]) {
		for _, b := range item {
			p.bytes += 24 + len(b)
			if !p.s.keep(p.bytes) {
				return false
			}
			p.items = append(p.items, bytes.Clone(b))
		}
	}
	p.left--
	if p.full() {
		p.after = string(item[0])
	}
	return !p.full()
}

func (p *page) full() bool { return p.left <= 0 || p.bytes >= pageBytes }

func (p *page) send(s *Session) error {
	if s.meter.err != nil {
		return s.meter.err
	}
	var next uint64
	if p.full() {
		next = s.exec.cursors.save(p.place)
	}
	s.w.Array(2)
	s.w.Item(strconv.AppendUint(nil, next, 10))
	s.w.Array(len(p.items))
	for _, item := range p.items {
		s.w.Item(item)
	}
	return nil
}

func redisScan(s *Session, args [][]byte) error {
	p, err := s.openPage("k", args, true)
	if err != nil {
		return err
	}
	for ; p.space < len(namespaces); p.space, p.resumed = p.space+1, false {
		if t := namespaces[p.space]; p.only == nil || is(p.only, redisType(t)) {
			s.scanNames(t, p.rest(), func(name []byte) bool { return p.add(name) })
		}
		if p.full() {
			break
		}
	}
	return p.send(s)
}

func redisHscan(s *Session, args [][]byte) error {
	name := args[0]
	p, err := s.openPage("h"+string(name), args[1:], false)
	if err != nil {
		return err
	}
	if s.v.Size(binlog.Hash, name) <= smallContainer {
		p.left = unlimited
	}
	s.v.ScanHash(name, p.rest(), func(row binlog.Row) bool { return p.add(row.Key.Field(), row.Visible()) })
	return p.send(s)
}

// redisZscan pages by member and not by score, so that a member whose score
// changes between two pages is not missed.
func redisZscan(s *Session, args [][]byte) error {
	name := args[0]
	p, err := s.openPage("z"+string(name), args[1:], false)
	if err != nil {
		return err
	}
	if !p.resumed && s.v.Size(binlog.ZSet, name) <= smallContainer {
		s.v.ScanScores(name, engine.Range{}, func(member []byte, score int64) bool {
			p.left = unlimited
			p.bytes = 0
			return p.add(member, strconv.AppendInt(nil, score, 10))
		})
		return p.send(s)
	}
	after := binlog.Prefix(binlog.ZSet, name)
	through := leveldb.PrefixRange(after).Limit
	if p.resumed {
		after = binlog.ZSetKey(name, []byte(p.after))
	}
	s.v.ScanRows(after, through, false, func(row binlog.Row) bool { return p.add(row.Key.Field(), row.Visible()) })
	return p.send(s)
}
