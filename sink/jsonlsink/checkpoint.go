package jsonlsink

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
)

const fileVersion = 1

// header is a checkpoint file's first line. The lines that the output may still
// lack follow it.
type header struct {
	Version    int    `json:"ssdbjet_checkpoint"`
	Filter     string `json:"filter"`
	Checkpoint []byte `json:"checkpoint"`
}

// filter is stored, so its form is part of the file's format.
func (c Config) filter() string {
	var types []string
	for _, t := range c.Types {
		types = append(types, t.String())
	}
	return fmt.Sprintf("types %q, match %q", strings.Join(types, ","), c.Match)
}

func (c Config) load() (at binlog.Checkpoint, owed []byte, err error) {
	path := c.CheckpointFile
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return at, nil, nil
	} else if err != nil {
		return at, nil, err
	}
	first, owed, _ := bytes.Cut(data, []byte("\n"))
	var h header
	switch err := json.Unmarshal(first, &h); {
	case err != nil || h.Version == 0:
		return at, nil, fmt.Errorf("%s is no checkpoint file, and is left as it is: name another file", path)
	case h.Version != fileVersion:
		return at, nil, fmt.Errorf("%s has version %d, and this ssdbjet knows %d: use the release that wrote it, or delete it to copy again", path, h.Version, fileVersion)
	case h.Filter != c.filter():
		return at, nil, fmt.Errorf("%s was made with %s, not %s: use that filter, or delete the file to copy again", path, h.Filter, c.filter())
	}
	if at.UnmarshalBinary(h.Checkpoint) != nil || len(owed) > 0 && owed[len(owed)-1] != '\n' {
		return at, nil, fmt.Errorf("%s is damaged: delete it to copy again", path)
	}
	return at, owed, nil
}

func (c Config) save(at binlog.Checkpoint, owed []byte) error {
	stored, _ := at.MarshalBinary()
	first, _ := json.Marshal(header{fileVersion, c.filter(), stored})
	if err := replaceFile(c.CheckpointFile, append(first, '\n'), owed); err != nil {
		return fmt.Errorf("cannot save the checkpoint: %w: its folder must exist and take new files", err)
	}
	return nil
}

// settle notes that the output has the lines that save was given. It need not be
// durable, since losing it only repeats them.
func (c Config) settle(delivered int) error {
	info, err := os.Stat(c.CheckpointFile)
	if err == nil {
		err = os.Truncate(c.CheckpointFile, info.Size()-int64(delivered))
	}
	if err != nil {
		return fmt.Errorf("cannot save the checkpoint: %w", err)
	}
	return nil
}

func replaceFile(path string, head, body []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, headErr := file.Write(head)
	_, bodyErr := file.Write(body)
	if err := errors.Join(headErr, bodyErr, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
