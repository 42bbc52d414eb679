package main

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"
)

// This file has the kinds of flag that several commands use.

// addVariable lets a flag be set by its environment variable too.
func addVariable(flag cli.Flag) {
	variables := []string{variableName(flag.Names()[0])}
	switch f := flag.(type) {
	case *cli.StringFlag:
		f.EnvVars = variables
	case *cli.StringSliceFlag:
		f.EnvVars = variables
	case *cli.BoolFlag:
		f.EnvVars = variables
		f.DisableDefaultText = true
	case *cli.IntFlag:
		f.EnvVars = variables
	case *cli.DurationFlag:
		f.EnvVars = variables
	case *cli.GenericFlag:
		f.EnvVars = variables
	}
}

// repeatable reports whether the flag may be given more than once.
func repeatable(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		f, ok := flag.(*cli.StringSliceFlag)
		return ok && f.Name == name
	})
}

// nonEmptyValues returns the values of a string flag, whether it is repeatable or not.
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

// listValues returns a repeated flag's values. In the flag's environment variable,
// the values are separated by spaces.
func listValues(c *cli.Context, name string) []string {
	return strings.Fields(strings.Join(c.StringSlice(name), " "))
}
