package format

import (
	"regexp"
	"strconv"
)

// SSDB stores the score of a sorted set's member as decimal text, and old versions
// stored whatever text the client sent. This file reads such text as SSDB does, so
// that a copy sorts its members in the same order.

var leadingInteger = regexp.MustCompile(`^[ \t\n\v\f\r]*([+-]?[0-9]+)`)

// ParseScore returns the score that SSDB sorts a member by, given the member's
// stored value. That is the integer at the start of the text, clamped to the range
// of int64, or 0 if there is none. So "2.5" is 2, "1e3" is 1, and "abc" is 0.
func ParseScore(value []byte) int64 {
	score, err := strconv.ParseInt(string(value), 10, 64)
	if err == nil {
		return score
	}

	match := leadingInteger.FindSubmatch(value)
	if match == nil {
		return 0
	}
	// The only possible error is a number out of range, which ParseInt clamps.
	score, _ = strconv.ParseInt(string(match[1]), 10, 64)
	return score
}

// CleanScore returns a member's stored value as a decimal integer, and reports
// whether it had to be changed for that. For example, "2.5" becomes "2", while
// "007" is returned as it is.
func CleanScore(value []byte) (clean []byte, changed bool) {
	if _, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return value, false
	}
	return strconv.AppendInt(nil, ParseScore(value), 10), true
}

// minMillisDeadline is the lowest deadline that SSDB reads as milliseconds. It
// reads a lower one as seconds, which is what its old versions stored.
const minMillisDeadline = 2_000_000_000

// ParseDeadline reads a score in ExpirySet, and returns it in Unix milliseconds.
// The result is always above 0, because in our rows 0 means no deadline.
func ParseDeadline(value []byte) int64 {
	score := ParseScore(value)
	if score < minMillisDeadline {
		return max(score, 1) * 1000
	}
	return score
}
