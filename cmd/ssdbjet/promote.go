package main

import (
	"github.com/urfave/cli/v2"
)

func promoteCommand() *cli.Command {
	return &cli.Command{
		Name:   "promote",
		Usage:  "make a replica or sidecar the master",
		Before: requireNoArguments,
		Flags:  nodeFlags(&cli.BoolFlag{Name: "force", Usage: "promote even if the master is still running or the broker is unreachable; the answer says which writes may be lost"}),
		Action: func(c *cli.Context) error {
			if c.Bool("force") {
				return runAdminCommand(c, "promote", "force")
			}
			return runAdminCommand(c, "promote")
		},
	}
}
