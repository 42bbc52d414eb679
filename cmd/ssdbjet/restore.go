package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/internal/storage/backup"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:        "restore",
		Usage:       "make a data folder from a backup",
		ArgsUsage:   "FILE",
		Description: "A FILE of - is the standard input.",
		Before:      requireOneFile,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "the `FOLDER` to make; it must be absent or empty"},
			&cli.BoolFlag{Name: "rewind", Usage: "make this data the truth: served as a master, it undoes all later writes in its feed and replicas"},
			&cli.BoolFlag{Name: "check", Usage: "only read the file, and say whether it is sound"},
			&cli.BoolFlag{Name: "json", Usage: "print JSON"},
		},
		Action: runRestore,
	}
}

func runRestore(c *cli.Context) (err error) {
	path := c.Args().First()
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
	}
	in := &progressReader{Reader: file, progressBar: newProgressBar()}
	if info, err := file.Stat(); err == nil {
		in.size = info.Size()
	}
	var summary backup.Summary
	verb := "restored"
	if c.Bool("check") {
		verb = "sound:"
		summary, err = backup.Check(in)
	} else {
		summary, err = backup.Restore(c.Context, in, c.String("dir"), c.Bool("rewind"))
	}
	in.clear()
	if err != nil && c.Bool("check") {
		return fmt.Errorf("%s did not pass the check: %w", path, err)
	} else if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	return printSummary(c, verb, summary)
}
