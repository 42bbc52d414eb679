package spec

import (
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
)

// This file parses the kinds of argument that both data commands and server
// commands take.

// IsWord reports whether arg is the given option or subcommand, in any letter case.
func IsWord(arg []byte, word string) bool {
	return len(arg) == len(word) && strings.EqualFold(string(arg), word)
}

// CanonicalInt parses an integer as Redis does, and reports whether it is one.
// Redis allows no plus sign and no leading zero, and does not allow "-0".
func CanonicalInt(text []byte) (int64, bool) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return 0, false
	}
	if len(text) == 1 {
		return n, true
	}
	leadingZero := text[0] == '0' || text[0] == '-' && text[1] == '0'
	return n, text[0] != '+' && !leadingZero
}

// ParseInt parses an integer by the rules of the family. SSDB accepts "+1" and
// "01", and Redis does not.
func (f Family) ParseInt(arg []byte) (int64, error) {
	if f == Redis {
		n, ok := CanonicalInt(arg)
		if !ok {
			return 0, reply.ErrNotInteger
		}
		return n, nil
	}

	n, err := strconv.ParseInt(string(arg), 10, 64)
	if err != nil {
		return 0, reply.ErrNotInteger
	}
	return n, nil
}

// OptionalInt parses args[i] as ParseInt does, or returns fallback if the request
// has no such argument.
func (f Family) OptionalInt(args [][]byte, i int, fallback int64) (int64, error) {
	if i >= len(args) {
		return fallback, nil
	}
	return f.ParseInt(args[i])
}
