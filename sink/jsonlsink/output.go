package jsonlsink

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
)

// atomicPipeWrite is the largest write that a pipe on Linux takes entirely or not at all.
const atomicPipeWrite = 4096

// output writes lines in such a way that a reader does not get part of a line if the
// process is killed. To a pipe it writes complete lines, in pieces that are atomic. From
// a regular file it removes the torn line at the next start.
type output struct {
	writer io.Writer
	// file is the same as writer if that is a regular file, and nil otherwise.
	file *os.File
}

func newOutput(writer io.Writer) output {
	if file, ok := writer.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return output{writer: writer, file: file}
		}
	}
	return output{writer: writer}
}

// write writes lines, which must end in a newline. If durable is set and the output is
// a regular file, it syncs the file.
func (o output) write(lines []byte, durable bool) error {
	for len(lines) > 0 {
		size := len(lines)
		if o.file == nil {
			size = pipeWriteSize(lines)
		}
		if _, err := o.writer.Write(lines[:size]); err != nil {
			return err
		}
		lines = lines[size:]
	}

	if durable && o.file != nil {
		return o.file.Sync()
	}
	return nil
}

// pipeWriteSize returns the size of as many complete lines as fit one atomic write. If
// the first line alone is too long for that, it returns the size of that line.
func pipeWriteSize(lines []byte) int {
	if len(lines) <= atomicPipeWrite {
		return len(lines)
	}
	if lastNewline := bytes.LastIndexByte(lines[:atomicPipeWrite], '\n'); lastNewline >= 0 {
		return lastNewline + 1
	}
	return bytes.IndexByte(lines, '\n') + 1
}

// dropTornLine removes an unfinished last line from the output file. It does so only if
// that text is the beginning of one of the pending lines, which are about to be written
// again. Any other text was not written by this target, and stays.
func (o output) dropTornLine(pending []byte) error {
	if o.file == nil || len(pending) == 0 {
		return nil
	}
	torn, fileSize, err := o.readUnfinishedLine(len(pending))
	if err != nil || len(torn) == 0 {
		return err
	}

	for line := range bytes.Lines(pending) {
		if bytes.HasPrefix(line, torn) {
			newSize := fileSize - int64(len(torn))
			_, seekErr := o.file.Seek(newSize, io.SeekStart)
			return errors.Join(seekErr, o.file.Truncate(newSize))
		}
	}
	return nil
}

// readUnfinishedLine returns the text after the output file's last newline, up to limit
// bytes of it, and the file's size. It returns no text if the file cannot be opened for
// reading.
func (o output) readUnfinishedLine(limit int) (text []byte, fileSize int64, err error) {
	// The file is opened again, because the descriptor that a shell opens for >> is
	// write-only.
	reader, err := os.Open(o.file.Name())
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	defer reader.Close()

	info, err := o.file.Stat()
	if err != nil {
		return nil, 0, err
	}
	tail := make([]byte, min(info.Size(), int64(limit)))
	if _, err := reader.ReadAt(tail, info.Size()-int64(len(tail))); err != nil {
		return nil, 0, err
	}
	return tail[bytes.LastIndexByte(tail, '\n')+1:], info.Size(), nil
}
