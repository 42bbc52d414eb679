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

// flagsFirst moves a command's flags before its arguments, where the flag
// package wants them.
func flagsFirst(app *cli.App, args []string) []string {
	at := 1
	commands := app.Commands
	var command *cli.Command
	for at < len(args) {
		i := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(args[at]) })
		if i < 0 {
			break
		}
		command = commands[i]
		commands = commands[i].Subcommands
		at++
	}
	if command == nil || len(commands) > 0 {
		return args
	}
	flags := slices.Clone(args[:at])
	plain := []string{"--"}
	for rest := args[at:]; len(rest) > 0; rest = rest[1:] {
		switch arg := rest[0]; {
		case arg == "--":
			return slices.Concat(flags, plain, rest[1:])
		case len(arg) < 2 || arg[0] != '-':
			plain = append(plain, arg)
		case !takesValue(command, strings.TrimLeft(arg, "-")):
			flags = append(flags, arg)
		case len(rest) == 1:
			return append(flags, arg) // for the flag package to say that the value is missing
		default:
			flags = append(flags, arg, rest[1])
			rest = rest[1:]
		}
	}
	return append(flags, plain...)
}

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

// feedFlags are for a command that takes a FEED, which feedArgument reads.
func feedFlags() []cli.Flag {
	return []cli.Flag{&cli.StringFlag{Name: "nats", Value: "nats://" + broker.DefaultListen, DefaultText: "nats://" + broker.DefaultListen, Usage: "the broker of a FEED that is a bare name, as a `URL`"}}
}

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
