package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/internal/storage/backup"
)

func requireOneFile(c *cli.Context) error {
	if c.NArg() != 1 || c.Args().First() == "" {
		return fmt.Errorf("%s takes one FILE: see `%s --help`", c.Command.Name, c.Command.HelpName)
	}
	return nil
}

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:        "backup",
		Usage:       "save a running node's data, as of one moment, to a file",
		ArgsUsage:   "FILE",
		Description: "FILE appears, or takes the place of an older backup, only once it is whole. A FILE of - is the standard output.",
		Before:      requireOneFile,
		Flags:       nodeFlags(),
		Action:      runBackup,
	}
}

func runBackup(c *cli.Context) error {
	path := c.Args().First()
	if path == "-" {
		return download(c, c.App.Writer)
	}
	if err := checkReplaceable(path); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("cannot write beside %s: %w", path, err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := download(c, file); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	summary, err := backup.Check(io.NewSectionReader(file, 0, 1<<62))
	if err != nil {
		return fmt.Errorf("the backup does not read back: %w", err)
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // not every file system can
		dir.Close()
	}
	return printSummary(c, "saved", summary)
}

// checkReplaceable keeps a mistyped name from costing a file that is no backup.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if start, _ := io.ReadAll(io.LimitReader(file, int64(len(backup.Magic)))); info.Size() == 0 || string(start) == backup.Magic {
			return nil
		}
	}
	return fmt.Errorf("%s is there, and is no backup: choose another name", path)
}

func download(c *cli.Context, out io.Writer) error {
	progress := newProgressBar()
	defer progress.clear()
	var writeErr error
	_, err := askNode(c, 0, func(packet string) error {
		if data, ok := strings.CutPrefix(packet, "data "); ok {
			_, writeErr = io.WriteString(out, data)
			return writeErr
		}
		return progress.showPacket(packet)
	}, "backup", "stream")
	if writeErr != nil {
		return fmt.Errorf("cannot write the backup: %w", writeErr)
	}
	return err
}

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

// progressReader shows how much of a file has been read.
type progressReader struct {
	io.Reader
	*progressBar
	read, size int64
}

func (m *progressReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.read += int64(n)
	if m.size > 0 {
		m.show("reading", float64(m.read)/float64(m.size))
	}
	return n, err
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

func printSummary(c *cli.Context, verb string, s backup.Summary) error {
	if c.Bool("json") {
		return json.NewEncoder(c.App.Writer).Encode(s)
	}
	_, err := fmt.Fprintf(c.App.Writer, "%s %s rows in %s, at %v of dataset %v, taken %s\n",
		verb, humanize.Comma(int64(s.Rows)), humanize.IBytes(uint64(s.Bytes)), s.Position, s.Dataset, s.Taken.Format(time.RFC3339))
	return err
}
