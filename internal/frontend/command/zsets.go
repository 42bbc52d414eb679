package command

import (
	"fmt"
	"math/big"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A selection is a window of the members that lie in a range of a sorted set.
type selection struct {
	engine.Range
	window
}

func (sel selection) each(s *Session, name []byte, visit func(member []byte, score int64)) {
	if sel.count > 0 {
		s.v.ScanScores(name, sel.Range, func(member []byte, score int64) bool {
			if sel.offset > 0 {
				sel.offset--
				return true
			}
			visit(member, score)
			sel.count--
			return sel.count > 0 && s.more()
		})
	}
}

func (sel selection) list(s *Session, name []byte, show parts) error {
	return s.w.List(func() error {
		sel.each(s, name, func(member []byte, score int64) {
			s.w.Item(member)
			if show&values != 0 {
				s.w.ItemInt(score)
			}
		})
		return nil
	})
}

// byRank selects a window of ranks. There is no index by rank, so it walks to
// the first of them, from the nearer end.
func (s *Session) byRank(name []byte, w window, size int64, reverse bool) selection {
	sel := selection{engine.Range{Reverse: reverse}, window{0, max(min(w.count, size-w.offset), 0)}}
	if w.offset == 0 || sel.count == 0 {
		return sel
	}
	first := selection{engine.Range{Reverse: reverse}, window{w.offset, 1}}
	if w.offset > size/2 {
		first.Reverse = !reverse
		first.offset = size - 1 - w.offset
	}
	first.each(s, name, func(member []byte, score int64) {
		if reverse {
			sel.Below = engine.Above(engine.ScoreBound(score, member))
		} else {
			sel.From = engine.ScoreBound(score, member)
		}
	})
	return sel
}

// byIndexes selects the ranks from args[1] to args[2], where -1 is the last.
func (s *Session) byIndexes(args [][]byte, reverse bool) (selection, error) {
	start, stop, err := s.twoInts(args, 1, 0)
	if err != nil {
		return selection{}, err
	}
	size := s.v.Size(binlog.ZSet, args[0])
	return s.byRank(args[0], clamped(start, stop, size), size, reverse), nil
}

// byScores selects the scores from low to high, as the request's protocol spells them.
func (s *Session) byScores(low, high []byte) (selection, error) {
	if s.w.Dialect == protocol.Redis {
		return redisScores(low, high)
	}
	sel := selection{window: window{count: unlimited}}
	if len(low) > 0 {
		score, err := s.score(low)
		if err != nil {
			return sel, err
		}
		sel.From = engine.ScoreBound(score, nil)
	}
	if len(high) > 0 {
		score, err := s.score(high)
		if err != nil {
			return sel, err
		}
		sel.Below = engine.AboveScore(score)
	}
	return sel, nil
}

func (s *Session) scoreOf(name, member []byte) (int64, bool) {
	value, ok := s.v.Value(binlog.ZSetKey(name, member))
	score, _ := strconv.ParseInt(string(value), 10, 64) // the engine stores no other
	return score, ok
}

// zscan reads `name member start end [offset] limit`. It begins after member at
// the score start, or at member's own score if start is empty.
func zscan(show parts, reverse bool) handler {
	return func(s *Session, args [][]byte) error {
		name := args[0]
		member := args[1]
		start := args[2]
		low := start
		high := args[3]
		if reverse {
			low, high = high, low
		}
		sel, err := s.byScores(low, high)
		if err == nil {
			sel.count, err = limit(args[len(args)-1])
		}
		if err == nil && len(args) == 6 {
			sel.offset, err = limit(args[4])
		}
		if err != nil {
			return err
		}
		if len(member) > 0 {
			score, err := s.score(start)
			known := err == nil
			if len(start) == 0 {
				score, known = s.scoreOf(name, member)
			}
			if place := engine.ScoreBound(score, member); known && reverse {
				sel.Below = place
			} else if known {
				sel.From = engine.Above(place)
			}
		}
		sel.Reverse = reverse
		return sel.list(s, name, show)
	}
}

func (e end) zrange(s *Session, args [][]byte) error {
	offset, err := limit(args[1])
	if err != nil {
		return err
	}
	count, err := limit(args[2])
	if err != nil {
		return err
	}
	return s.byRank(args[0], window{offset, count}, s.v.Size(binlog.ZSet, args[0]), bool(e)).list(s, args[0], pairs)
}

func (e end) zrank(s *Session, args [][]byte) error {
	score, ok := s.scoreOf(args[0], args[1])
	if !ok {
		s.w.Null()
		return nil
	}
	// The members before it from one end are counted; a member at the other
	// end is known by a step or two.
	place := engine.ScoreBound(score, args[1])
	before := engine.Range{Below: place}
	after := engine.Range{From: engine.Above(place)}
	if e == back {
		before, after = after, before
	}
	size := s.v.Size(binlog.ZSet, args[0])
	for reach := int64(64); ; reach *= 8 {
		if n := s.countMembers(args[0], before, reach); n < reach {
			s.w.Int(n)
			return nil
		}
		if n := s.countMembers(args[0], after, reach); n < reach {
			s.w.Int(size - 1 - n)
			return nil
		}
	}
}

func (s *Session) countMembers(name []byte, r engine.Range, most int64) (n int64) {
	selection{r, window{0, most}}.each(s, name, func([]byte, int64) { n++ })
	return n
}

func zcount(s *Session, args [][]byte) error {
	sel, err := s.byScores(args[1], args[2])
	switch {
	case err != nil:
		return err
	case sel.From == nil && sel.Below == nil && sel.count > 0:
		s.w.Int(s.v.Size(binlog.ZSet, args[0]))
	default:
		s.w.Int(s.countMembers(args[0], sel.Range, sel.count))
	}
	return nil
}

func (s *Session) sumScores(args [][]byte) (sum *big.Int, n int64, err error) {
	sel, err := s.byScores(args[1], args[2])
	if err != nil {
		return nil, 0, err
	}
	sum, term := new(big.Int), new(big.Int)
	sel.each(s, args[0], func(_ []byte, score int64) {
		sum.Add(sum, term.SetInt64(score))
		n++
	})
	return sum, n, nil
}

func zsum(s *Session, args [][]byte) error {
	sum, _, err := s.sumScores(args)
	if err != nil {
		return err
	}
	if !sum.IsInt64() {
		return fmt.Errorf("the sum, %v, would overflow 64 bits", sum)
	}
	s.w.Int(sum.Int64())
	return nil
}

func zavg(s *Session, args [][]byte) error {
	sum, n, err := s.sumScores(args)
	switch {
	case err != nil:
		return err
	case n == 0:
		s.w.Bulk([]byte("-nan")) // how SSDB prints 0/0
	default:
		total, _ := sum.Float64()
		s.w.Bulk(strconv.AppendFloat(nil, total/float64(n), 'f', 6, 64))
	}
	return nil
}

// zremove deletes, in steps, what pick selects.
func zremove(pick func(s *Session, args [][]byte) (selection, error)) handler {
	return func(s *Session, args [][]byte) error {
		if w := &s.sweep; !w.begun {
			sel, err := pick(s, args)
			if err != nil {
				return err
			}
			w.begun = true
			w.rest = sel.Range
			w.left = sel.count
		}
		return s.finish(s.removeMembers(args[0]))
	}
}

// pickRanks ends the range at the member that has the last rank now. With a count
// alone, a removal between two steps would carry it into members that it must keep.
func pickRanks(s *Session, args [][]byte) (selection, error) {
	start, stop, err := s.twoInts(args, 1, 0)
	if err != nil {
		return selection{}, err
	}
	name := args[0]
	size := s.v.Size(binlog.ZSet, args[0])
	w := clamped(start, stop, size)
	sel := s.byRank(name, w, size, forward)
	if w.count > 0 {
		s.byRank(name, window{w.offset + w.count - 1, 1}, size, forward).each(s, name, func(member []byte, score int64) {
			sel.Below = engine.Above(engine.ScoreBound(score, member))
		})
	}
	return sel, nil
}

func pickScores(s *Session, args [][]byte) (selection, error) { return s.byScores(args[1], args[2]) }

func (e end) zpop(s *Session, args [][]byte) error {
	count, err := optionalLimit(args, 1)
	if s.w.Dialect == protocol.Redis {
		if count, err = s.optionalInt(args, 1, 1); err != nil || count < 0 {
			err = errPositive
		}
	}
	if err != nil {
		return err
	}
	name := args[0]
	if count = min(count, s.v.Size(binlog.ZSet, name)); count > MaxArgs {
		return errPopMany
	}
	return s.w.List(func() error {
		keys := make([]binlog.Key, 0, count)
		selection{engine.Range{Reverse: bool(e)}, window{0, count}}.each(s, name, func(member []byte, score int64) {
			s.w.Item(member)
			s.w.ItemInt(score)
			keys = append(keys, binlog.ZSetKey(name, member))
		})
		if s.more() {
			s.remove(binlog.OpZDel, keys)
		}
		return nil
	})
}
