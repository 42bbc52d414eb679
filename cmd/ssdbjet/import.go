package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/importer"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Usage:     "load a stopped SSDB, an ssdb-dump backup or a plain LevelDB into a new data folder",
		ArgsUsage: "ssdb|leveldb FOLDER",
		Description: "FOLDER is only read. After an interruption, run the same command again.\n" +
			"Then start the node with `ssdbjet serve --dir DIR`.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "dir", Value: "ssdbjet-data", Usage: "the new data `FOLDER`"},
			&cli.BoolFlag{Name: "json", Usage: "print the counts as JSON"},
		},
		Action: runImport,
	}
}

func runImport(c *cli.Context) error {
	if c.NArg() != 2 {
		return errors.New("import takes ssdb or leveldb, and a FOLDER: see `ssdbjet import --help`")
	}
	var lastShown time.Time
	showProgress := func(counts importer.Counts, done float64) {
		if time.Since(lastShown) >= time.Second {
			lastShown = time.Now()
			fmt.Fprintf(c.App.ErrWriter, "%s rows, about %.0f%%\n", humanize.Comma(counts.Rows()), 100*done)
		}
	}
	counts, err := importer.Run(c.Context, importer.Options{
		Format:   importer.Format(c.Args().Get(0)),
		Folder:   c.Args().Get(1),
		Dir:      c.String("dir"),
		Progress: showProgress,
	})
	if err != nil {
		return err
	}
	for _, warning := range counts.Warnings {
		fmt.Fprintln(c.App.ErrWriter, "warning:", warning)
	}
	if c.Bool("json") {
		return json.NewEncoder(c.App.Writer).Encode(counts)
	}
	_, err = fmt.Fprintf(c.App.Writer, "imported %s keys (%s with a deadline), %s hash fields, %s sorted-set members and %s queue items into %s\n",
		humanize.Comma(counts.Keys), humanize.Comma(counts.Deadlines), humanize.Comma(counts.Fields),
		humanize.Comma(counts.Members), humanize.Comma(counts.Items), c.String("dir"))
	return err
}
