package command

import (
	"bytes"
	"math"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// redisBound returns the place in a sorted set's order at which a range of
// scores begins or, with upper, ends. nil with ok is an open end; nil without
// it leaves no score in the range.
func redisBound(arg []byte, upper bool) (place []byte, ok bool, err error) {
	arg, exclusive := bytes.CutPrefix(arg, []byte("("))
	above := exclusive != upper // the place is after the members with this score
	score, err := strconv.ParseInt(string(arg), 10, 64)
	if err != nil {
		f, ok := parseFloat(arg)
		switch {
		case !ok:
			return nil, false, misuse("min or max is not a float")
		case math.Abs(f) >= 1<<63:
			return nil, (f > 0) == upper, nil
		}
		score, above = int64(math.Floor(f)), above || f != math.Floor(f)
	}
	if above {
		return engine.AboveScore(score), true, nil
	}
	return engine.ScoreBound(score, nil), true, nil
}

func redisScores(low, high []byte) (selection, error) {
	from, lowOK, err := redisBound(low, false)
	if err != nil {
		return selection{}, err
	}
	below, highOK, err := redisBound(high, true)
	if !lowOK || !highOK {
		return selection{}, err
	}
	return selection{engine.Range{From: from, Below: below}, window{0, unlimited}}, nil
}

// A zquery is ZRANGE's options. Its older kin come with some of them fixed.
type zquery struct {
	byScore, reverse bool
	fixed            bool
	limited          bool
	window           window
	show             parts
}

func (q *zquery) parse(s *Session, args [][]byte) (err error) {
	for i := 0; i < len(args) && err == nil; i++ {
		switch arg := args[i]; {
		case is(arg, "withscores"):
			q.show = pairs
		case is(arg, "limit") && i+2 < len(args):
			q.window.offset, q.window.count, err = s.twoInts(args, i+1, 0)
			q.limited = q.window.count != -1
			i += 2
		case is(arg, "rev") && !q.fixed && !q.reverse:
			q.reverse = true
		case is(arg, "byscore") && !q.fixed && !q.byScore:
			q.byScore = true
		case is(arg, "bylex") && !q.fixed:
			return misuse("BYLEX is not supported; page through members of one score with SSDB's zscan")
		default:
			return errSyntax
		}
	}
	if err == nil && q.limited && !q.byScore {
		return misuse("syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	}
	return err
}

func (q zquery) run(s *Session, args [][]byte) error {
	if err := q.parse(s, args[3:]); err != nil {
		return err
	}
	if !q.byScore {
		sel, err := s.byIndexes(args, q.reverse)
		if err != nil {
			return err
		}
		return sel.list(s, args[0], q.show)
	}
	low := args[1]
	high := args[2]
	if q.reverse {
		low, high = high, low
	}
	sel, err := redisScores(low, high)
	if err != nil {
		return err
	}
	sel.Reverse = q.reverse
	sel.offset = q.window.offset
	if sel.offset < 0 {
		sel.count = 0
	} else if q.limited && q.window.count >= 0 {
		sel.count = min(sel.count, q.window.count)
	}
	return sel.list(s, args[0], q.show)
}

type zaddOptions struct{ nx, xx, gt, lt, ch, incr bool }

// parseZaddOptions returns the pairs that follow the options, too.
func parseZaddOptions(args [][]byte) (o zaddOptions, rest [][]byte, err error) {
options:
	for ; len(args) > 0; args = args[1:] {
		switch arg := args[0]; {
		case is(arg, "nx"):
			o.nx = true
		case is(arg, "xx"):
			o.xx = true
		case is(arg, "gt"):
			o.gt = true
		case is(arg, "lt"):
			o.lt = true
		case is(arg, "ch"):
			o.ch = true
		case is(arg, "incr"):
			o.incr = true
		default:
			break options
		}
	}
	switch {
	case len(args) == 0 || len(args)%2 != 0:
		err = errSyntax
	case o.nx && o.xx:
		err = misuse("XX and NX options at the same time are not compatible")
	case o.nx && (o.gt || o.lt) || o.gt && o.lt:
		err = misuse("GT, LT, and/or NX options at the same time are not compatible")
	case o.incr && len(args) > 2:
		err = misuse("INCR option supports a single increment-element pair")
	}
	return o, args, err
}

func (o zaddOptions) allow(exists bool, old, score int64) bool {
	if !exists {
		return !o.xx
	}
	if o.incr {
		old = 0
	}
	return !o.nx && (!o.gt || score > old) && (!o.lt || score < old)
}

func zadd(s *Session, args [][]byte) error {
	o, rest, err := parseZaddOptions(args[1:])
	if err != nil {
		return err
	}
	return o.add(s, args[0], rest)
}

func zincrby(s *Session, args [][]byte) error {
	return zaddOptions{incr: true}.add(s, args[0], args[1:])
}

func (o zaddOptions) add(s *Session, name []byte, rest [][]byte) error {
	var n int64
	var digits [20]byte
	for ; len(rest) > 0; rest = rest[2:] {
		score, err := s.score(rest[0])
		if err == nil {
			err = checkName(rest[1], false)
		}
		if err != nil {
			return err
		}
		key := binlog.ZSetKey(name, rest[1])
		changed := false
		allowed := true
		if o != (zaddOptions{}) && o != (zaddOptions{incr: true}) {
			old, exists := s.scoreOf(name, rest[1])
			changed, allowed = old != score, o.allow(exists, old, score)
		}
		switch {
		case o.incr && !allowed:
			s.w.Null()
			return nil
		case o.incr:
			sum, err := s.tx.Incr(key, score)
			s.w.Bulk(strconv.AppendInt(digits[:0], sum, 10))
			return err
		case allowed && (s.tx.Set(key, strconv.AppendInt(digits[:0], score, 10)) || o.ch && changed):
			n++
		}
	}
	s.w.Int(n)
	return nil
}
