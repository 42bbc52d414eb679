// Package backup writes a snapshot of a store as one file, and makes a data
// folder from such a file. docs/backup.md has the bytes.
package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Magic begins every backup.
const Magic = "SJBACKUP"

const (
	// A backup of a dataset above level 1 has version 2, which release 1 refuses.
	// The checkpoint in its head names the level.
	versionWithoutLevel = 1
	versionWithLevel    = 2

	frameHeader = 'H'
	frameRows   = 'R'
	frameEnd    = 'E'

	// frameBytes is the size at which a frame takes no further row.
	frameBytes = 1 << 20
	maxFrame   = binlog.MaxCommit
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Summary describes a backup.
type Summary struct {
	Taken    time.Time        `json:"taken"`
	Dataset  binlog.DatasetID `json:"dataset"`
	Position binlog.Position  `json:"position"`
	Mirrored bool             `json:"mirrored"`
	Rows     uint64           `json:"rows"`
	Bytes    int64            `json:"bytes"`
}

// header is all that a backup holds beside its rows.
type header struct {
	taken   int64 // Unix milliseconds
	at      binlog.Checkpoint
	history binlog.History
	notes   []metaEntry
}

type metaEntry struct{ name, value []byte }

func (h header) summary(rows uint64, size int64) Summary {
	return Summary{time.UnixMilli(h.taken).UTC(), h.at.Dataset, h.at.Position, h.at.Mirrored, rows, size}
}

func (h header) encode() []byte {
	at, _ := h.at.MarshalBinary()
	out := codec.AppendBytes(binary.BigEndian.AppendUint64(nil, uint64(h.taken)), at)
	out = binary.AppendUvarint(out, uint64(len(h.history)))
	for _, start := range h.history {
		out = codec.AppendPosition(out, start)
	}
	out = binary.AppendUvarint(out, uint64(len(h.notes)))
	for _, n := range h.notes {
		out = codec.AppendBytes(codec.AppendBytes(out, n.name), n.value)
	}
	return out
}

func parseHeader(payload []byte) (header, error) {
	in := codec.NewReader(payload)
	h := header{taken: int64(in.Uint64())}
	in.Fail(h.at.UnmarshalBinary(in.Bytes()))
	for range in.Count(16) {
		h.history = append(h.history, codec.ReadPosition[binlog.Epoch](&in))
	}
	for range in.Count(2) {
		h.notes = append(h.notes, metaEntry{in.Bytes(), in.Bytes()})
	}
	in.Require(h.at.Dataset != 0 && h.at.Complete(), "it is of no whole dataset")
	return h, in.Done()
}

// frameWriter writes frames. Each checksum goes on from the one before it, so a frame
// that is lost, doubled or moved is found too.
type frameWriter struct {
	out    io.Writer
	packer *zstd.Encoder
	sum    uint32
	size   int64
}

func newWriter(out io.Writer, level binlog.Level) (*frameWriter, error) {
	packer, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	version := byte(versionWithoutLevel)
	if level > binlog.Level1 {
		version = versionWithLevel
	}
	_, err = out.Write(append([]byte(Magic), version))
	return &frameWriter{out: out, packer: packer, size: int64(len(Magic) + 1)}, err
}

func (w *frameWriter) frame(kind byte, payload []byte) error {
	frame := w.packer.EncodeAll(payload, []byte{kind, 0, 0, 0, 0})
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-5))
	w.sum = crc32.Update(w.sum, castagnoli, frame)
	n, err := w.out.Write(binary.BigEndian.AppendUint32(frame, w.sum))
	w.size += int64(n)
	return err
}

type frameReader struct {
	in       io.Reader
	unpacker *zstd.Decoder
	buffer   bytes.Buffer
	sum      uint32
	size     int64
}

func damaged(fault string) error { return fmt.Errorf("%w: %s", codec.ErrDamaged, fault) }

// take adds n bytes to the buffer, which grows only as they arrive.
func (r *frameReader) take(n int64) error {
	got, err := io.CopyN(&r.buffer, r.in, n)
	r.size += got
	if errors.Is(err, io.EOF) {
		return damaged("it is cut short")
	}
	return err
}

func (r *frameReader) frame() (kind byte, payload []byte, err error) {
	r.buffer.Reset()
	if err := r.take(5); err != nil {
		return 0, nil, err
	}
	size := int64(binary.BigEndian.Uint32(r.buffer.Bytes()[1:]))
	if size > maxFrame {
		return 0, nil, damaged("a frame's size is impossible")
	}
	if err := r.take(size + 4); err != nil {
		return 0, nil, err
	}
	frame := r.buffer.Bytes()[:5+size]
	sum := r.buffer.Bytes()[5+size:]
	if r.sum = crc32.Update(r.sum, castagnoli, frame); r.sum != binary.BigEndian.Uint32(sum) {
		return 0, nil, damaged("a checksum is wrong")
	}
	if payload, err = r.unpacker.DecodeAll(frame[5:], nil); err != nil {
		return 0, nil, damaged(err.Error())
	}
	return frame[0], payload, nil
}

// read checks a backup to its last byte, and hands over its parts on the way.
func read(in io.Reader, begin func(header) error, take func([]binlog.Row) error) (s Summary, err error) {
	r := frameReader{in: in}
	if err := r.take(int64(len(Magic)) + 1); err != nil && !errors.Is(err, codec.ErrDamaged) {
		return s, err
	}
	rest, ok := bytes.CutPrefix(r.buffer.Bytes(), []byte(Magic))
	if !ok {
		return s, errors.New("it is no backup of ssdbjet: unpack it if it was compressed again, or use `ssdbjet import` for SSDB's data")
	}
	mark := codec.NewReader(rest)
	mark.Version("backup", versionWithLevel)
	if mark.Err() != nil {
		return s, mark.Err()
	}
	if r.unpacker, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame)); err != nil {
		return s, err
	}
	defer r.unpacker.Close()
	var (
		h     header
		last  binlog.Key
		count uint64
	)
	for first := true; err == nil; first = false {
		var kind byte
		var payload []byte
		switch kind, payload, err = r.frame(); {
		case err != nil:
		case first && kind == frameHeader:
			if h, err = parseHeader(payload); err == nil {
				err = begin(h)
			}
		case !first && kind == frameRows:
			var rows []binlog.Row
			if rows, err = parseRows(payload, last); err == nil {
				last, count = rows[len(rows)-1].Key, count+uint64(len(rows))
				err = take(rows)
			}
		case !first && kind == frameEnd:
			end := codec.NewReader(payload)
			end.Require(end.Uint64() == count, "rows are missing")
			end.Require(errors.Is(r.take(1), codec.ErrDamaged), "bytes after its end")
			if err = end.Done(); err == nil {
				return h.summary(count, r.size), nil
			}
		default:
			err = damaged("a frame is out of place")
		}
	}
	if errors.Is(err, codec.ErrDamaged) {
		err = fmt.Errorf("%w, by byte %d: use another copy of the backup", err, r.size)
	}
	return s, err
}

// parseRows returns at least one row, all in order and above after.
func parseRows(payload []byte, after binlog.Key) (rows []binlog.Row, err error) {
	for len(rows) == 0 || len(payload) > 0 {
		var row binlog.Row
		if row, payload, err = binlog.CutRow(payload); err != nil {
			return nil, codec.Checksummed(err)
		} else if row.Key.Compare(after) <= 0 {
			return nil, damaged("rows out of order")
		}
		rows = append(rows, row)
		after = row.Key
	}
	return rows, nil
}

// Check reads a whole backup, and fails unless it is sound.
func Check(in io.Reader) (Summary, error) {
	return read(in, func(header) error { return nil }, func([]binlog.Row) error { return nil })
}
