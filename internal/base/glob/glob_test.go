// These tests check which names a pattern matches, and that every match begins with
// the pattern's Prefix.

package glob

import (
	"bytes"
	"strings"
	"testing"
)

var matchCases = []struct {
	pattern, name string
	want          bool
}{
	{pattern: "*", name: "", want: true},
	{pattern: "", name: "a", want: false},
	{pattern: "user:*", name: "user:a/b", want: true},
	{pattern: "*a*b", name: "xaab", want: true},
	{pattern: "*a*b", name: "xaabc", want: false},
	{pattern: "h?llo", name: "h\xffllo", want: true},
	{pattern: "?", name: "é", want: false},
	{pattern: "[c-a]x", name: "bx", want: true},
	{pattern: "[^a-c]x", name: "bx", want: false},
	{pattern: `[\]]`, name: "]", want: true},
	{pattern: `a\*`, name: "ab", want: false},
	{pattern: `a\*`, name: "a*", want: true},
	{pattern: `a\`, name: `a\`, want: true},
	{pattern: "[ab", name: "b", want: true},
	// A matcher that backtracks at every star would never finish this one.
	{pattern: strings.Repeat("a*", 100) + "b", name: strings.Repeat("a", 1000), want: false},
}

func TestMatch(t *testing.T) {
	for _, c := range matchCases {
		if got := Match([]byte(c.pattern), []byte(c.name)); got != c.want {
			t.Errorf("%q on %q: got %v", c.pattern, c.name, got)
		}
	}
}

func FuzzMatchesBeginWithThePrefix(f *testing.F) {
	for _, c := range matchCases {
		f.Add([]byte(c.pattern), []byte(c.name))
	}
	f.Fuzz(func(t *testing.T, pattern, name []byte) {
		if Match(pattern, name) && !bytes.HasPrefix(name, Prefix(pattern)) {
			t.Fatalf("%q matches %q, which lacks its prefix", pattern, name)
		}
	})
}
