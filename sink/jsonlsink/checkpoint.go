package jsonlsink

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// checkpointFile reads and writes the file named by Config.CheckpointFile. The file's
// first line is a fileHeader, as JSON. It is followed by the pending lines, which are the
// events up to the checkpoint that may not have reached the output yet.
type checkpointFile struct {
	path string
	// filter describes the Target's filter. A file that was written with another is
	// refused, because the output so far would not match the new filter.
	filter string
}

const fileVersion = 1

type fileHeader struct {
	Version    int    `json:"ssdbjet_checkpoint"`
	Filter     string `json:"filter"`
	Checkpoint []byte `json:"checkpoint"`
}

// load returns the saved checkpoint and the pending lines. A file that is missing or
// empty gives the zero checkpoint.
func (f *checkpointFile) load() (checkpoint binlog.Checkpoint, pending []byte, err error) {
	data, err := os.ReadFile(f.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return binlog.Checkpoint{}, nil, err
	}
	if len(data) == 0 {
		return binlog.Checkpoint{}, nil, nil
	}

	firstLine, pending, _ := bytes.Cut(data, []byte("\n"))
	header, err := f.parseHeader(firstLine)
	if err != nil {
		return binlog.Checkpoint{}, nil, err
	}
	endsMidLine := len(pending) > 0 && pending[len(pending)-1] != '\n'
	if checkpoint.UnmarshalBinary(header.Checkpoint) != nil || endsMidLine {
		return binlog.Checkpoint{}, nil, fmt.Errorf("%s is damaged: delete it to copy again", f.path)
	}
	return checkpoint, pending, nil
}

// parseHeader parses the file's first line, and checks that this Target may use the file.
func (f *checkpointFile) parseHeader(line []byte) (fileHeader, error) {
	var header fileHeader
	err := json.Unmarshal(line, &header)
	switch {
	case err != nil || header.Version == 0:
		return header, fmt.Errorf("%s is no checkpoint file, and is left as it is: name another file", f.path)
	case header.Version != fileVersion:
		return header, fmt.Errorf("%s has version %d, and this ssdbjet knows %d: "+
			"use the release that wrote it, or delete it to copy again", f.path, header.Version, fileVersion)
	case header.Filter != f.filter:
		return header, fmt.Errorf("%s was made with %s, not %s: use that filter, or delete the file to copy again",
			f.path, header.Filter, f.filter)
	}
	return header, nil
}

// save durably replaces the file with one that holds checkpoint and the pending lines.
func (f *checkpointFile) save(checkpoint binlog.Checkpoint, pending []byte) error {
	// Neither of these encodings can fail.
	encoded, _ := checkpoint.MarshalBinary()
	firstLine, _ := json.Marshal(fileHeader{Version: fileVersion, Filter: f.filter, Checkpoint: encoded})
	firstLine = append(firstLine, '\n')

	if err := replaceFile(f.path, firstLine, pending); err != nil {
		return fmt.Errorf("cannot save the checkpoint: %w: its folder must exist and take new files", err)
	}
	return nil
}

// dropPending removes the pending lines, which take size bytes, from the end of the file.
// It does not sync the file. If a crash undoes the removal, the lines are only repeated.
func (f *checkpointFile) dropPending(size int) error {
	info, err := os.Stat(f.path)
	if err == nil {
		err = os.Truncate(f.path, info.Size()-int64(size))
	}
	if err != nil {
		return fmt.Errorf("cannot save the checkpoint: %w", err)
	}
	return nil
}

// replaceFile atomically and durably replaces the file at path with head followed by body.
func replaceFile(path string, head, body []byte) error {
	temp, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, headErr := temp.Write(head)
	_, bodyErr := temp.Write(body)
	if err := errors.Join(headErr, bodyErr, temp.Sync(), temp.Close()); err != nil {
		return err
	}

	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	// The rename is durable only once the directory has been synced.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
