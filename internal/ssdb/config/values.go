package config

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
)

// This file reads the value of a setting: the text after its colon or equals sign. Each
// error reads as the rest of a sentence that begins with the setting's path.

// stripValue removes a trailing comment and surrounding quotes from a value. Do not use
// it on a password: SSDB keeps those characters, so its clients send them too.
func stripValue(value string) string {
	for i, r := range value {
		startsWord := i == 0 || value[i-1] == ' ' || value[i-1] == '\t'
		if r == '#' && startsWord {
			value = strings.TrimSpace(value[:i])
			break
		}
	}
	return strings.Trim(value, `"'`)
}

// lowerValue is stripValue for a value in which letter case does not matter.
func lowerValue(value string) string { return strings.ToLower(stripValue(value)) }

// parseHost accepts a host name or an IP address. An IPv6 address may be in brackets.
func parseHost(value string) (string, error) {
	host := strings.Trim(value, "[]")
	isInvalid := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".:-_%", r)
	}
	hasPort := strings.Count(host, ":") == 1 // An IPv6 address has at least two colons.
	if hasPort || strings.ContainsFunc(host, isInvalid) {
		return "", errors.New("must be one address or host name, without a port")
	}
	return host, nil
}

func parsePort(value string) (string, error) {
	port, err := strconv.ParseUint(value, 10, 16)
	if err != nil {
		return "", errors.New("must be a number up to 65535")
	}
	return strconv.FormatUint(port, 10), nil
}

func parseYesNo(value string) (bool, error) {
	if value != "yes" && value != "no" {
		return false, errors.New("must be yes or no")
	}
	return value == "yes", nil
}
