package protocol

import (
	"encoding/hex"
	"strings"
)

// An inline command is a line of words, as a person types it into telnet.

func isSpace(c byte) bool { return c == ' ' || c >= '\t' && c <= '\r' }

// splitInline splits a line that ends in "\n" into words, with Redis's quoting.
// It unquotes in place, so its cost is linear; redcon's splitter allocates the
// rest of the line for every word.
func splitInline(line []byte) (words [][]byte, ok bool) {
	for i := 0; i < len(line); i++ {
		if isSpace(line[i]) {
			continue
		}
		word := line[i:i]
		for ; !isSpace(line[i]); i++ {
			if line[i] != '"' && line[i] != '\'' {
				word = append(word, line[i])
				continue
			}
			word, i = unquote(word, line, i)
			// The quote must be closed, and must end the word.
			if i == len(line) || !isSpace(line[i+1]) {
				return nil, false
			}
		}
		words = append(words, word[:len(word):len(word)])
	}
	return words, true
}

// unquote appends the quoted text that opens at line[i], and returns the index
// of its closing quote, or len(line) if there is none.
func unquote(word, line []byte, i int) ([]byte, int) {
	quote := line[i]
	for i++; i < len(line) && line[i] != quote; i++ {
		c := line[i]
		// Double quotes allow escapes such as \n and \x41. Single quotes allow only \'.
		if c == '\\' && (quote == '"' || line[i+1] == quote) {
			i++
			c = line[i]
			var b [1]byte
			if k := strings.IndexByte("nrtba", c); k >= 0 {
				c = "\n\r\t\b\a"[k]
			} else if c == 'x' && i+2 < len(line) {
				if _, err := hex.Decode(b[:], line[i+1:i+3]); err == nil {
					c = b[0]
					i += 2
				}
			}
		}
		word = append(word, c)
	}
	return word, i
}
