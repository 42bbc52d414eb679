package glob

import (
	"bytes"
	"strings"
	"testing"
)

var cases = []struct {
	pattern, name string
	want          bool
}{
	{"*", "", true},
	{"", "a", false},
	{"user:*", "user:a/b", true},
	{"*a*b", "xaab", true},
	{"*a*b", "xaabc", false},
	{"h?llo", "h\xffllo", true},
	{"?", "é", false},
	{"[c-a]x", "bx", true},
	{"[^a-c]x", "bx", false},
	{`[\]]`, "]", true},
	{`a\*`, "ab", false},
	{`a\*`, "a*", true},
	{`a\`, `a\`, true},
	{"[ab", "b", true},
	{strings.Repeat("a*", 100) + "b", strings.Repeat("a", 1000), false},
}

func TestMatch(t *testing.T) {
	for _, c := range cases {
		if got := Match([]byte(c.pattern), []byte(c.name)); got != c.want {
			t.Errorf("%q on %q: got %v", c.pattern, c.name, got)
		}
	}
}

func FuzzMatchesBeginWithThePrefix(f *testing.F) {
	for _, c := range cases {
		f.Add([]byte(c.pattern), []byte(c.name))
	}
	f.Fuzz(func(t *testing.T, pattern, name []byte) {
		if Match(pattern, name) && !bytes.HasPrefix(name, Prefix(pattern)) {
			t.Fatalf("%q matches %q, which lacks its prefix", pattern, name)
		}
	})
}
