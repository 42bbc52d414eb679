package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/internal/base/secret"
)

// A secret, such as a password, is given either as --NAME or in a file that
// --NAME-file names. The file keeps it off the command line, where other users of
// the machine could see it.

// secretValues returns the contents of the files that --NAME-file names. If there
// are none, it returns the values of --NAME.
func secretValues(c *cli.Context, name string) ([]string, error) {
	paths := nonEmptyValues(c, name+"-file")
	if len(paths) == 0 {
		return nonEmptyValues(c, name), nil
	}
	log, err := newLogger(c)
	if err != nil {
		return nil, err
	}
	var values []string
	for _, path := range paths {
		value, err := secret.Read(path)
		if err != nil {
			return nil, fmt.Errorf("--%s-file: %w", name, err)
		}
		if value != strings.TrimSpace(value) {
			log.Warn("the text in this file begins or ends with a space, which counts as part of it", "file", path)
		}
		values = append(values, value)
	}
	return values, nil
}

// secretValue is secretValues for a flag that takes one value.
func secretValue(c *cli.Context, name string) (string, error) {
	values, err := secretValues(c, name)
	if len(values) == 0 {
		return "", err
	}
	return values[0], nil
}
