package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
)

func resyncCommand() *cli.Command {
	return &cli.Command{
		Name:   "resync",
		Usage:  "make a node compare itself with its source, and copy what differs",
		Before: requireNoArguments,
		Flags: nodeFlags(
			&cli.BoolFlag{Name: "replace", Usage: "give up this node's data for its source's, even another dataset's; on a master that its feed refuses, give up the feed's"},
			&cli.BoolFlag{Name: "merge", Usage: "let mirrors merge although they were apart for too long"},
		),
		Action: func(c *cli.Context) error {
			switch {
			case c.Bool("replace") && c.Bool("merge"):
				return errors.New("give --replace or --merge, not both")
			case c.Bool("replace"):
				return runAdminCommand(c, "resync", string(daemon.ResyncReplace))
			case c.Bool("merge"):
				return runAdminCommand(c, "resync", string(daemon.ResyncMerge))
			}
			return runAdminCommand(c, "resync")
		},
	}
}
