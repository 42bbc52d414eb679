package main

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"
)

func repeatable(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		f, ok := flag.(*cli.StringSliceFlag)
		return ok && f.Name == name
	})
}

// nonEmptyValues returns what a flag of text holds, whether it may be repeated or not.
func nonEmptyValues(c *cli.Context, name string) []string {
	var values []string
	if repeatable(c.Command, name) {
		values = slices.Clone(c.StringSlice(name))
	} else {
		values = []string{c.String(name)}
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

// byteSize is a flag's number of bytes, written as 512KiB or 1GB.
type byteSize int64

func (s *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("write a size such as 64MiB")
	}
	*s = byteSize(n)
	return nil
}

func (s *byteSize) String() string {
	if *s == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*s))
}

func sizeFlag(category, name string, value int64, usage string) cli.Flag {
	return &cli.GenericFlag{Category: category, Name: name, Value: new(byteSize(value)), Usage: usage}
}

func sizeOf(c *cli.Context, name string) int64 { return int64(*c.Generic(name).(*byteSize)) }

// listValues returns a repeated flag's values. In its environment variable, spaces
// part them.
func listValues(c *cli.Context, name string) []string {
	return strings.Fields(strings.Join(c.StringSlice(name), " "))
}
