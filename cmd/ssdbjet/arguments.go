package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// This file checks and orders the arguments of a command line.

// flagsFirst moves a command's flags before its other arguments. Go's flag package
// stops at the first argument that is not a flag, but users also write
// `ssdbjet tail main --from now`.
func flagsFirst(app *cli.App, args []string) []string {
	command, nameWords := findCommand(app, args)
	if command == nil {
		return args
	}
	flags := slices.Clone(args[:nameWords])
	positional := []string{"--"}
	for rest := args[nameWords:]; len(rest) > 0; rest = rest[1:] {
		arg := rest[0]
		switch {
		case arg == "--":
			return slices.Concat(flags, positional, rest[1:])
		case len(arg) < 2 || arg[0] != '-':
			positional = append(positional, arg)
		case !takesValue(command, strings.TrimLeft(arg, "-")):
			flags = append(flags, arg)
		case len(rest) == 1:
			// The flag's value is missing. With the flag last, the flag package says so.
			return append(flags, arg)
		default:
			flags = append(flags, arg, rest[1])
			rest = rest[1:]
		}
	}
	return append(flags, positional...)
}

// findCommand returns the command that args begins with, and how many words name
// it, counting the program's own name. It returns nil if args names no command
// that can be run.
func findCommand(app *cli.App, args []string) (command *cli.Command, nameWords int) {
	choices := app.Commands
	for nameWords = 1; nameWords < len(args); nameWords++ {
		i := slices.IndexFunc(choices, func(c *cli.Command) bool { return c.HasName(args[nameWords]) })
		if i < 0 {
			break
		}
		command = choices[i]
		choices = command.Subcommands
	}
	if len(choices) > 0 {
		return nil, 0
	}
	return command, nameWords
}

// takesValue reports whether the command has a flag of this name that needs a value.
func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		f, ok := flag.(cli.DocGenerationFlag)
		return ok && f.TakesValue() && slices.Contains(flag.Names(), name)
	})
}

func requireNoArguments(c *cli.Context) error {
	if c.NArg() > 0 {
		return fmt.Errorf("%s takes only flags: see `%s --help`", c.Command.Name, c.Command.HelpName)
	}
	return nil
}

// feedFlags returns the flags of a command whose argument is a FEED.
func feedFlags() []cli.Flag {
	const defaultBroker = "nats://" + broker.DefaultListen
	return []cli.Flag{&cli.StringFlag{
		Name:        "nats",
		Value:       defaultBroker,
		DefaultText: defaultBroker,
		Usage:       "the `URL` of the broker, if FEED is only a name",
	}}
}

// feedArgument returns the address of the FEED that the command was given.
func feedArgument(c *cli.Context) (transport.Address, error) {
	if c.NArg() != 1 {
		return transport.Address{}, fmt.Errorf("%s takes one FEED, such as nats://%s/main", c.Command.Name, broker.DefaultListen)
	}
	return transport.ResolveAddress(c.Args().First(), c.String("nats"))
}

func requireOneFile(c *cli.Context) error {
	if c.NArg() != 1 || c.Args().First() == "" {
		return fmt.Errorf("%s takes one FILE: see `%s --help`", c.Command.Name, c.Command.HelpName)
	}
	return nil
}
