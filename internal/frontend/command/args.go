package command

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

const unlimited = math.MaxInt64

// is reports whether arg is the option word, in any letter case.
func is(arg []byte, word string) bool {
	return len(arg) == len(word) && strings.EqualFold(string(arg), word)
}

func toStrings(args [][]byte) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		out[i] = string(arg)
	}
	return out
}

// canonicalInt reads an integer as Redis does: with no "+" and no leading zero.
func canonicalInt(b []byte) (int64, bool) {
	n, err := strconv.ParseInt(string(b), 10, 64)
	return n, err == nil && b[0] != '+' && (len(b) == 1 || b[0] != '0' && (b[0] != '-' || b[1] != '0'))
}

// integer reads a number as the request's protocol spells them.
func (s *Session) integer(arg []byte) (int64, error) {
	if s.w.Dialect == protocol.Redis {
		if n, ok := canonicalInt(arg); ok {
			return n, nil
		}
	} else if n, err := strconv.ParseInt(string(arg), 10, 64); err == nil {
		return n, nil
	}
	return 0, errInteger
}

func (s *Session) optionalInt(args [][]byte, i int, otherwise int64) (int64, error) {
	if i >= len(args) {
		return otherwise, nil
	}
	return s.integer(args[i])
}

// twoInts reads args[i] and args[i+1], or gives 0 and otherwise for absent ones.
func (s *Session) twoInts(args [][]byte, i int, otherwise int64) (a, b int64, err error) {
	if a, err = s.optionalInt(args, i, 0); err == nil {
		b, err = s.optionalInt(args, i+1, otherwise)
	}
	return a, b, err
}

// limit reads one of SSDB's counts. They are unsigned there, so a negative one
// is none, and clients also send the largest uint64 for that.
func limit(arg []byte) (int64, error) {
	n, err := strconv.ParseInt(string(arg), 10, 64)
	switch {
	case n < 0 || errors.Is(err, strconv.ErrRange):
		return unlimited, nil
	case err != nil:
		return 0, errInteger
	}
	return n, nil
}

func optionalLimit(args [][]byte, i int) (int64, error) {
	if i >= len(args) {
		return 1, nil
	}
	return limit(args[i])
}

func parseCursor(arg []byte) (uint64, bool) {
	n, err := strconv.ParseUint(string(arg), 10, 64)
	return n, err == nil
}

// score reads a score. Redis clients hold them as floats, and may send "3.0" or "1e3".
func (s *Session) score(arg []byte) (int64, error) {
	n, err := strconv.ParseInt(string(arg), 10, 64)
	if err == nil {
		return n, nil
	}
	if _, ok := parseFloat(arg); !ok && s.w.Dialect == protocol.Redis {
		return 0, errFloat
	}
	// A float64 would round the fraction of a large number away unnoticed.
	if len(arg) <= 64 {
		if f, _, err := big.ParseFloat(string(arg), 10, 256, big.ToZero); err == nil {
			if n, accuracy := f.Int64(); accuracy == big.Exact && f.IsInt() {
				return n, nil
			}
		}
	}
	return 0, errScore
}

func parseFloat(arg []byte) (float64, bool) {
	f, err := strconv.ParseFloat(string(arg), 64)
	return f, err == nil && !math.IsNaN(f)
}

// A window is count items of a sequence, from the one at offset on.
type window struct{ offset, count int64 }

// clamped is the window from start to stop, both included, among size items.
// Negative indexes count from the end, and what lies outside is left out.
func clamped(start, stop, size int64) window {
	if start < 0 {
		start = max(start+size, 0)
	}
	if stop < 0 {
		stop += size
	}
	if stop = min(stop, size-1); start > stop {
		return window{}
	}
	return window{start, stop - start + 1}
}

// sliced is clamped, but empty if start lies before the beginning, as in SSDB.
func sliced(start, stop, size int64) window {
	if start < -size {
		return window{}
	}
	return clamped(start, stop, size)
}

func (w window) of(b []byte) []byte { return b[w.offset : w.offset+w.count] }
