// Package glob matches bytes against Redis's patterns: * for any run, ? for any
// byte, [a-c] and [^a-c] for classes, and \ to take the next byte as it is.
// Unlike with path.Match, no byte is a separator and no pattern is malformed.
package glob

import "bytes"

// Match reports whether all of name matches. It costs at most the product of
// the two lengths.
func Match(pattern, name []byte) bool {
	p := 0 // The next byte of the pattern.
	n := 0 // The next byte of the name.
	// After a mismatch, the last * takes one more byte of the name. These are the
	// places just after that *, and after what it has taken so far.
	starP := -1
	starN := 0
	for n < len(name) {
		if p < len(pattern) && pattern[p] == '*' {
			p++
			if p == len(pattern) {
				return true
			}
			starP = p
			starN = n
		} else if width, ok := matchByte(pattern[p:], name[n]); ok {
			p += width
			n++
		} else if starP >= 0 {
			starN++
			p = starP
			n = starN
		} else {
			return false
		}
	}
	return len(bytes.TrimLeft(pattern[p:], "*")) == 0
}

// matchByte matches c against the first term of pattern, and returns that term's width.
func matchByte(pattern []byte, c byte) (width int, ok bool) {
	switch {
	case len(pattern) == 0:
		return 0, false
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == c
	case pattern[0] != '[':
		return 1, pattern[0] == c
	}
	class, negated := bytes.CutPrefix(pattern[1:], []byte("^"))
	for len(class) > 0 && class[0] != ']' {
		low := class[0]
		high := class[0]
		used := 1
		if class[0] == '\\' && len(class) > 1 {
			low = class[1]
			high = class[1]
			used = 2
		} else if len(class) > 2 && class[1] == '-' {
			low = min(class[0], class[2])
			high = max(class[0], class[2])
			used = 3
		}
		ok = ok || low <= c && c <= high
		class = class[used:]
	}
	// A class that is never closed runs to the end of the pattern, as in Redis.
	afterClass := max(len(class)-1, 0)
	return len(pattern) - afterClass, ok != negated
}

// Prefix returns bytes that every match of pattern begins with.
func Prefix(pattern []byte) []byte {
	for i, c := range pattern {
		if c == '*' || c == '?' || c == '[' || c == '\\' {
			return pattern[:i]
		}
	}
	return pattern
}
