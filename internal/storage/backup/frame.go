package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// This file writes and reads the start of a backup and its frames. A frame is
//
//	kind (1 byte) | length (4) | payload, compressed with Zstandard | checksum (4)
//
// Each checksum continues from that of the previous frame. So it also detects a
// frame that is missing, repeated or out of order.

const (
	// startBytes is the size of Magic and the version.
	startBytes = int64(len(Magic) + 1)
	// prefixBytes is the size of a frame's kind and length.
	prefixBytes   = 1 + 4
	checksumBytes = 4
	// maxPayloadBytes bounds a payload, compressed or not, so that a damaged length
	// cannot exhaust the reader's memory.
	maxPayloadBytes = binlog.MaxCommit
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type frameWriter struct {
	out      io.Writer
	encoder  *zstd.Encoder
	checksum uint32
	written  int64 // This is in bytes.
}

// newFrameWriter writes the start of a backup of a dataset at this format level.
func newFrameWriter(out io.Writer, level binlog.Level) (*frameWriter, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	version := byte(versionWithoutLevel)
	if level > binlog.Level1 {
		version = versionWithLevel
	}
	if _, err := out.Write(append([]byte(Magic), version)); err != nil {
		return nil, err
	}
	return &frameWriter{out: out, encoder: encoder, written: startBytes}, nil
}

func (w *frameWriter) writeFrame(kind byte, payload []byte) error {
	frame := w.encoder.EncodeAll(payload, make([]byte, prefixBytes))
	frame[0] = kind
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-prefixBytes))

	w.checksum = crc32.Update(w.checksum, castagnoli, frame)
	frame = binary.BigEndian.AppendUint32(frame, w.checksum)

	n, err := w.out.Write(frame)
	w.written += int64(n)
	return err
}

type frameReader struct {
	in       io.Reader
	decoder  *zstd.Decoder
	buffer   bytes.Buffer
	checksum uint32
	consumed int64 // This is in bytes.
}

// newFrameReader reads and checks the start of a backup. The caller must close the
// reader.
func newFrameReader(in io.Reader) (*frameReader, error) {
	r := &frameReader{in: in}
	// A file that is too short is reported below: it is probably no backup at all.
	if err := r.fill(startBytes); err != nil && !errors.Is(err, codec.ErrDamaged) {
		return nil, err
	}
	afterMagic, ok := bytes.CutPrefix(r.buffer.Bytes(), []byte(Magic))
	if !ok {
		return nil, errors.New("it is no backup of ssdbjet: " +
			"unpack it if it was compressed again, or use `ssdbjet import` for SSDB's data")
	}

	version := codec.NewReader(afterMagic)
	version.Version("backup", versionWithLevel)
	if err := version.Err(); err != nil {
		return nil, err
	}

	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxPayloadBytes))
	if err != nil {
		return nil, err
	}
	r.decoder = decoder
	return r, nil
}

func (r *frameReader) close() { r.decoder.Close() }

// readFrame checks the next frame, and returns its payload decompressed.
func (r *frameReader) readFrame() (kind byte, payload []byte, err error) {
	r.buffer.Reset()
	if err := r.fill(prefixBytes); err != nil {
		return 0, nil, err
	}
	length := int64(binary.BigEndian.Uint32(r.buffer.Bytes()[1:]))
	if length > maxPayloadBytes {
		return 0, nil, damaged("a frame's size is impossible")
	}
	if err := r.fill(length + checksumBytes); err != nil {
		return 0, nil, err
	}

	frame := r.buffer.Bytes()[:prefixBytes+length]
	storedChecksum := binary.BigEndian.Uint32(r.buffer.Bytes()[len(frame):])
	r.checksum = crc32.Update(r.checksum, castagnoli, frame)
	if r.checksum != storedChecksum {
		return 0, nil, damaged("a checksum is wrong")
	}

	payload, err = r.decoder.DecodeAll(frame[prefixBytes:], nil)
	if err != nil {
		return 0, nil, damaged(err.Error())
	}
	return frame[0], payload, nil
}

// atEOF reports whether the input has ended. It consumes a byte if there is one.
func (r *frameReader) atEOF() bool { return errors.Is(r.fill(1), codec.ErrDamaged) }

// fill appends n bytes of the input to the buffer. The buffer grows only as bytes
// arrive, so a damaged length allocates no more than the file holds.
func (r *frameReader) fill(n int64) error {
	copied, err := io.CopyN(&r.buffer, r.in, n)
	r.consumed += copied
	if errors.Is(err, io.EOF) {
		return damaged("it is cut short")
	}
	return err
}
