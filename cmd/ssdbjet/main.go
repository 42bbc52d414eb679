// Command ssdbjet runs and operates ssdbjet nodes.
//
// Each subcommand has a file of its own name, and newApp lists them. This package
// only reads flags and prints results. The work is done by the packages that it calls.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/base/secret"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts a clean shutdown. It also removes this handler, so a
	// second signal kills the process.
	context.AfterFunc(ctx, stop)
	app := newApp()
	if err := app.RunContext(ctx, flagsFirst(app, os.Args)); err != nil {
		oneLine := strings.ReplaceAll(err.Error(), "\n", "; ")
		fmt.Fprintln(os.Stderr, "ssdbjet:", secret.Scrub(oneLine))
		os.Exit(1)
	}
}

func newApp() *cli.App {
	app := &cli.App{
		Name:    "ssdbjet",
		Usage:   "an SSDB-compatible store whose binlog is replicated through NATS JetStream",
		Version: daemon.Version(),
		Description: "Start a master with `ssdbjet serve`, and a replica with\n" +
			"`ssdbjet serve --dir r1 --listen 127.0.0.1:8889 --replica-of nats://127.0.0.1:4222/main`.\n" +
			"A FEED is nats://[credentials@]HOST:PORT[,HOST:PORT]/NAME[?domain=D], or a bare NAME on --nats.",
		Commands: []*cli.Command{
			serveCommand(),
			statusCommand(),
			verifyCommand(),
			resyncCommand(),
			promoteCommand(),
			tailCommand(),
			sinkCommand(),
			binlogCommand(),
			importCommand(),
			backupCommand(),
			restoreCommand(),
			completionCommand(),
		},
		DisableSliceFlagSeparator: true,                         // A feed's URL or a password may hold commas.
		ExitErrHandler:            func(*cli.Context, error) {}, // Only main exits.
		OnUsageError:              usageError,
		Action: func(c *cli.Context) error {
			if c.NArg() > 0 {
				return fmt.Errorf("there is no command %q: see `ssdbjet --help`", c.Args().First())
			}
			return cli.ShowAppHelp(c)
		},
	}
	addCommonBehavior(app.Commands)
	return app
}

// addCommonBehavior sets up what all commands share. Each flag gets an environment
// variable. Each command reports a usage error in one line, warns about settings
// that it ignores, and handles SIGHUP.
func addCommonBehavior(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = usageError
		command.HideHelpCommand = true
		for _, flag := range command.Flags {
			addVariable(flag)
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
