package format

import (
	"regexp"
	"strconv"
)

var leadingInteger = regexp.MustCompile(`^[ \t\n\v\f\r]*([+-]?[0-9]+)`)

// ParseScore reads the value of a sorted set's member as SSDB does. Old versions
// of SSDB stored any text that they were given. Its score is then the integer
// that it begins with, or the nearest one in range, or else 0.
func ParseScore(value []byte) int64 {
	score, err := strconv.ParseInt(string(value), 10, 64)
	if err == nil {
		return score
	}
	match := leadingInteger.FindSubmatch(value)
	if match == nil {
		return 0
	}
	score, _ = strconv.ParseInt(string(match[1]), 10, 64) // out of range, it gives the nearest
	return score
}

// CleanScore returns a member's value as an integer in decimal, and reports
// whether it had to be changed for that.
func CleanScore(value []byte) (clean []byte, changed bool) {
	if _, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return value, false
	}
	return strconv.AppendInt(nil, ParseScore(value), 10), true
}

// ParseDeadline reads a score in ExpirySet as Unix milliseconds, above 0.
// Old versions of SSDB stored seconds.
func ParseDeadline(value []byte) int64 {
	score := ParseScore(value)
	if score < 2_000_000_000 {
		return max(score, 1) * 1000
	}
	return score
}
