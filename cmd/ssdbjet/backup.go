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

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:        "backup",
		Usage:       "save a running node's data, as of one moment, to a file",
		ArgsUsage:   "FILE",
		Description: "FILE is created, or an older backup is replaced, only once the new backup is complete. A FILE of - is the standard output.",
		Before:      requireOneFile,
		Flags:       nodeFlags(),
		Action:      runBackup,
	}
}

// runBackup downloads the backup to a temporary file beside FILE, reads it back,
// and only then renames it. So FILE is never a partial backup.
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
	fromStart := io.NewSectionReader(file, 0, 1<<62)
	summary, err := backup.Check(fromStart)
	if err != nil {
		return fmt.Errorf("the backup does not read back: %w", err)
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // Not every file system can sync a folder.
		dir.Close()
	}
	return printSummary(c, "saved", summary)
}

// checkReplaceable fails if path exists and is neither empty nor a backup. This
// keeps a mistyped name from overwriting some other file.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	notBackup := fmt.Errorf("%s exists, and is no backup: choose another name", path)
	if !info.Mode().IsRegular() {
		return notBackup
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, int64(len(backup.Magic))))
	if info.Size() > 0 && string(start) != backup.Magic {
		return notBackup
	}
	return nil
}

// download writes the node's backup to out. The node sends it in progress packets
// that begin with "data ", between the packets that tell how far it is.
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

func printSummary(c *cli.Context, verb string, s backup.Summary) error {
	if c.Bool("json") {
		return json.NewEncoder(c.App.Writer).Encode(s)
	}
	_, err := fmt.Fprintf(c.App.Writer, "%s %s rows in %s, at %v of dataset %v, taken %s\n",
		verb, humanize.Comma(int64(s.Rows)), humanize.IBytes(uint64(s.Bytes)), s.Position, s.Dataset, s.Taken.Format(time.RFC3339))
	return err
}
