package jsonlsink

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
)

// atomicWrite is the most that a pipe on Linux takes whole or not at all.
const atomicWrite = 4096

// output writes lines so that a process that is killed leaves no half of one.
type output struct {
	io.Writer
	file *os.File // if the Writer is a regular file
}

func newOutput(w io.Writer) output {
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return output{w, file}
		}
	}
	return output{Writer: w}
}

func (o output) write(lines []byte, durable bool) error {
	for len(lines) > 0 {
		n := len(lines)
		if o.file == nil && n > atomicWrite {
			if n = bytes.LastIndexByte(lines[:atomicWrite], '\n') + 1; n == 0 {
				n = bytes.IndexByte(lines, '\n') + 1
			}
		}
		if _, err := o.Write(lines[:n]); err != nil {
			return err
		}
		lines = lines[n:]
	}
	if durable && o.file != nil {
		return o.file.Sync()
	}
	return nil
}

// dropTornLine cuts off the file's last line if it is only the start of one of
// lines, which are about to be written again.
func (o output) dropTornLine(lines []byte) error {
	if o.file == nil || len(lines) == 0 {
		return nil
	}
	// The descriptor that a shell gives for >> cannot be read.
	in, err := os.Open(o.file.Name())
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer in.Close()
	info, err := o.file.Stat()
	if err != nil {
		return err
	}
	end := make([]byte, min(info.Size(), int64(len(lines))))
	if _, err := in.ReadAt(end, info.Size()-int64(len(end))); err != nil {
		return err
	}
	torn := end[bytes.LastIndexByte(end, '\n')+1:]
	if len(torn) == 0 {
		return nil
	}
	for line := range bytes.Lines(lines) {
		if bytes.HasPrefix(line, torn) {
			size := info.Size() - int64(len(torn))
			_, err := o.file.Seek(size, io.SeekStart)
			return errors.Join(err, o.file.Truncate(size))
		}
	}
	return nil
}
