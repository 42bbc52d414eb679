// Package secret reads passwords from files, and keeps them out of messages.
package secret

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Read returns the one line in a file, without what editors put around it.
func Read(path string) (string, error) {
	text, err := os.ReadFile(path)
	value := strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	// Blank lines around the one line are no part of it.
	lines := slices.DeleteFunc(strings.Split(value, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) == 1 {
		value = strings.TrimSuffix(lines[0], "\r")
	}
	switch {
	case err != nil:
		return "", err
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
