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
			&cli.BoolFlag{Name: "replace", Usage: "delete this node's data and copy its source's, even if that is another dataset; on a master or relay that cannot publish because its own feed holds other data, delete the feed's messages instead"},
			&cli.BoolFlag{Name: "merge", Usage: "let mirrors merge even if they were disconnected for longer than --tombstone-grace; deleted rows may come back"},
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
