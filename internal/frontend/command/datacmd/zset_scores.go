package datacmd

import (
	"bytes"
	"math"
	"math/big"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file parses scores and ranges of scores. A score is a 64-bit integer, as in
// SSDB. Redis's are floats, so its clients send spellings that need translating.

const (
	// maxFloatScoreLength bounds a score that is spelled as a float, in bytes.
	maxFloatScoreLength = 64
	// floatScorePrecision is enough bits to keep every digit of such a score.
	floatScorePrecision = 256
)

var (
	errNotFloat        = reply.BadRequestf("value is not a valid float")
	errScoreNotInteger = reply.BadRequestf("scores are 64-bit integers here; scale fractions up to whole numbers")
)

// parseScore parses a score. It accepts a float whose value is a whole number,
// because Redis clients may send "3.0" or "1e3".
func (c *Context) parseScore(arg []byte) (int64, error) {
	score, err := strconv.ParseInt(string(arg), 10, 64)
	if err == nil {
		return score, nil
	}
	if _, isFloat := parseFloat(arg); !isFloat && c.isRedis() {
		return 0, errNotFloat
	}
	if len(arg) > maxFloatScoreLength {
		return 0, errScoreNotInteger
	}

	// A float64 would silently round away the fraction of a large number.
	precise, _, err := big.ParseFloat(string(arg), 10, floatScorePrecision, big.ToZero)
	if err != nil {
		return 0, errScoreNotInteger
	}
	score, accuracy := precise.Int64()
	if accuracy != big.Exact || !precise.IsInt() {
		return 0, errScoreNotInteger
	}
	return score, nil
}

// parseFloat parses a float, and reports whether arg is one. NaN does not count.
func parseFloat(arg []byte) (float64, bool) {
	f, err := strconv.ParseFloat(string(arg), 64)
	return f, err == nil && !math.IsNaN(f)
}

// scoreOf returns a member's score, and whether the member exists.
func (c *Context) scoreOf(name, member []byte) (int64, bool) {
	value, exists := c.View.Value(binlog.ZSetKey(name, member))
	score, _ := strconv.ParseInt(string(value), 10, 64) // The engine stores only valid scores.
	return score, exists
}

// parseScoreRange selects the members with a score from low to high, by the rules
// of the request's family.
func (c *Context) parseScoreRange(low, high []byte) (selection, error) {
	if c.isRedis() {
		return parseRedisScoreRange(low, high)
	}

	// In SSDB both bounds are inclusive, and an empty one is open.
	selected := selection{window: window{count: unlimited}}
	if len(low) > 0 {
		score, err := c.parseScore(low)
		if err != nil {
			return selection{}, err
		}
		selected.From = engine.ScoreBound(score, nil)
	}
	if len(high) > 0 {
		score, err := c.parseScore(high)
		if err != nil {
			return selection{}, err
		}
		selected.Below = engine.AboveScore(score)
	}
	return selected, nil
}

func parseRedisScoreRange(low, high []byte) (selection, error) {
	from, lowExcludesAll, err := parseRedisScoreBound(low, false)
	if err != nil {
		return selection{}, err
	}
	below, highExcludesAll, err := parseRedisScoreBound(high, true)
	if err != nil || lowExcludesAll || highExcludesAll {
		return selection{}, err
	}
	return selection{Range: engine.Range{From: from, Below: below}, window: window{count: unlimited}}, nil
}

// parseRedisScoreBound parses one end of a range, such as "5", "(5", "2.5" or
// "-inf", into a bound for engine.Range. A nil bound is open. excludesAll says that
// no score can be in the range, as when its lower end is "+inf".
func parseRedisScoreBound(arg []byte, isUpper bool) (bound []byte, excludesAll bool, err error) {
	arg, exclusive := bytes.CutPrefix(arg, []byte("("))
	// An exclusive lower end and an inclusive upper end both lie after the members
	// that have the score. The other two lie before them.
	afterScore := exclusive != isUpper

	score, err := strconv.ParseInt(string(arg), 10, 64)
	if err != nil {
		f, isFloat := parseFloat(arg)
		if !isFloat {
			return nil, false, reply.BadRequestf("min or max is not a float")
		}
		if math.Abs(f) >= 1<<63 { // The bound is beyond every score.
			return nil, (f > 0) != isUpper, nil
		}

		// A fraction such as 2.5 lies after the members with the score 2.
		floor := math.Floor(f)
		score = int64(floor)
		afterScore = afterScore || f != floor
	}

	if afterScore {
		return engine.AboveScore(score), false, nil
	}
	return engine.ScoreBound(score, nil), false, nil
}
