package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/internal/base/secret"
	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// addCommonBehavior gives every flag its environment variable, and every command short errors,
// warnings about ignored settings, and its answer to SIGHUP.
func addCommonBehavior(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = usageError
		command.HideHelpCommand = true
		for _, flag := range command.Flags {
			env := []string{variableName(flag.Names()[0])}
			switch f := flag.(type) {
			case *cli.StringFlag:
				f.EnvVars = env
			case *cli.StringSliceFlag:
				f.EnvVars = env
			case *cli.BoolFlag:
				f.EnvVars = env
				f.DisableDefaultText = true
			case *cli.IntFlag:
				f.EnvVars = env
			case *cli.DurationFlag:
				f.EnvVars = env
			case *cli.GenericFlag:
				f.EnvVars = env
			}
		}
		if command.Action != nil {
			command.Action = withCommonSteps(command.Action)
		}
		addCommonBehavior(command.Subcommands)
	}
}

func withCommonSteps(action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		log, err := newLogger(c)
		if err != nil {
			return err
		}
		warnOfIgnoredSettings(c, log)
		return runWithSIGHUP(c, log, action)
	}
}

func usageError(c *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w: see `%s --help`", err, c.Command.HelpName)
}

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

func requireNoArguments(c *cli.Context) error {
	if c.NArg() > 0 {
		return fmt.Errorf("%s takes only flags: see `%s --help`", c.Command.Name, c.Command.HelpName)
	}
	return nil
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

// secretValues returns the texts of the files that the flag NAME-file names, or
// without any the values of the flag itself.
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

// secretValue is allSecrets for a flag that takes one value.
func secretValue(c *cli.Context, name string) (string, error) {
	values, err := secretValues(c, name)
	if len(values) == 0 {
		return "", err
	}
	return values[0], nil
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

// logFlags are for a command that logs, through the logger that newLogger makes.
func logFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Category: "logs", Name: "log-level", Value: "info", Usage: "`LEVEL`: debug, info, warn or error"},
		&cli.BoolFlag{Category: "logs", Name: "log-json", Usage: "log JSON lines"},
	}
}

func newLogger(c *cli.Context) (*slog.Logger, error) {
	// A command without the flags for logs has the level info.
	var level slog.Level
	if level.UnmarshalText([]byte(cmp.Or(c.String("log-level"), "info"))) != nil {
		return nil, errors.New("--log-level is debug, info, warn or error")
	}
	options := &slog.HandlerOptions{Level: level}
	if c.Bool("log-json") {
		return slog.New(slog.NewJSONHandler(c.App.ErrWriter, options)), nil
	}
	return slog.New(slog.NewTextHandler(c.App.ErrWriter, options)), nil
}
