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
			&cli.BoolFlag{Name: "rewind", Usage: "when this folder is served as a master, undo all writes since the backup in its feed and its replicas"},
			&cli.BoolFlag{Name: "check", Usage: "only read the file, and say whether it is complete and undamaged"},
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

	if c.Bool("check") {
		summary, err := backup.Check(in)
		in.clear()
		if err != nil {
			return fmt.Errorf("%s did not pass the check: %w", path, err)
		}
		return printSummary(c, "sound:", summary)
	}

	summary, err := backup.Restore(c.Context, in, c.String("dir"), c.Bool("rewind"))
	in.clear()
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	return printSummary(c, "restored", summary)
}
