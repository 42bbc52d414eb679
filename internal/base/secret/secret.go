// Package secret reads passwords from files, and keeps them out of messages.
package secret

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Read returns the one line in a file. It drops what editors put around that line:
// a byte order mark, line ends and blank lines.
func Read(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	value := strings.TrimPrefix(string(text), "\ufeff")
	value = strings.TrimRight(value, "\r\n")
	isBlank := func(line string) bool { return strings.TrimSpace(line) == "" }
	lines := slices.DeleteFunc(strings.Split(value, "\n"), isBlank)
	if len(lines) == 1 {
		value = strings.TrimSuffix(lines[0], "\r")
	}
	switch {
	case value == "":
		return "", fmt.Errorf("%s is empty", path)
	case strings.ContainsAny(value, "\r\n\x00"):
		return "", fmt.Errorf("%s must hold one line of UTF-8 text", path)
	}
	return value, nil
}

var credentials = regexp.MustCompile(`://[^\s\[]\S*@`)

// Scrub takes the credentials out of any URL in text.
func Scrub(text string) string { return credentials.ReplaceAllString(text, "://***@") }
