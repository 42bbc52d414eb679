// Package backup writes a snapshot of a store as one file, and makes a data folder
// from such a file.
//
// A backup is Magic, a version byte, and a series of frames: one header, any number
// of frames of rows in key order, and one end frame that holds the number of rows.
// docs/reference/backup.md gives every byte.
//
// Start reading at Write and Restore. This file has the contents of the frames, and
// frame.go their compression and checksums.
package backup

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Magic begins every backup.
const Magic = "SJBACKUP"

// The versions of the file. A backup of a dataset above format level 1 has version
// 2, so that release 1 refuses it. The checkpoint in its header names the level.
const (
	versionWithoutLevel = 1
	versionWithLevel    = 2
)

// The kinds of frame.
const (
	frameHeader = 'H'
	frameRows   = 'R'
	frameEnd    = 'E'
)

// Summary describes a backup.
type Summary struct {
	Taken    time.Time        `json:"taken"`
	Dataset  binlog.DatasetID `json:"dataset"`
	Position binlog.Position  `json:"position"`
	Mirrored bool             `json:"mirrored"`
	// Rows counts tombstones too.
	Rows uint64 `json:"rows"`
	// Bytes is the size of the file.
	Bytes int64 `json:"bytes"`
}

// header is the first frame. It has everything that a backup holds besides rows.
type header struct {
	taken      int64 // Unix milliseconds
	checkpoint binlog.Checkpoint
	history    binlog.History
	localMeta  []metaEntry
}

// metaEntry is one entry of the store's local metadata, such as a link's progress.
type metaEntry struct{ name, value []byte }

func (h header) summary(rows uint64, size int64) Summary {
	return Summary{
		Taken:    time.UnixMilli(h.taken).UTC(),
		Dataset:  h.checkpoint.Dataset,
		Position: h.checkpoint.Position,
		Mirrored: h.checkpoint.Mirrored,
		Rows:     rows,
		Bytes:    size,
	}
}

func (h header) encode() []byte {
	checkpoint, _ := h.checkpoint.MarshalBinary() // It never fails.
	out := binary.BigEndian.AppendUint64(nil, uint64(h.taken))
	out = codec.AppendBytes(out, checkpoint)

	out = binary.AppendUvarint(out, uint64(len(h.history)))
	for _, epochStart := range h.history {
		out = codec.AppendPosition(out, epochStart)
	}

	out = binary.AppendUvarint(out, uint64(len(h.localMeta)))
	for _, entry := range h.localMeta {
		out = codec.AppendBytes(out, entry.name)
		out = codec.AppendBytes(out, entry.value)
	}
	return out
}

func parseHeader(payload []byte) (header, error) {
	const (
		positionBytes     = 16 // An epoch and a seq.
		minMetaEntryBytes = 2  // The lengths of an empty name and an empty value.
	)
	var h header
	in := codec.NewReader(payload)
	h.taken = int64(in.Uint64())
	in.Fail(h.checkpoint.UnmarshalBinary(in.Bytes()))

	for range in.Count(positionBytes) {
		h.history = append(h.history, codec.ReadPosition[binlog.Epoch](&in))
	}
	for range in.Count(minMetaEntryBytes) {
		name := in.Bytes()
		value := in.Bytes()
		h.localMeta = append(h.localMeta, metaEntry{name: name, value: value})
	}

	in.Require(h.checkpoint.Dataset != 0 && h.checkpoint.Complete(), "it does not hold a complete dataset")
	return h, in.Done()
}

// parseRows decodes a frame of rows. It fails unless there is at least one row, and
// the keys rise strictly, starting above after.
func parseRows(payload []byte, after binlog.Key) ([]binlog.Row, error) {
	var rows []binlog.Row
	for len(rows) == 0 || len(payload) > 0 {
		row, rest, err := binlog.CutRow(payload)
		if err != nil {
			return nil, codec.Checksummed(err)
		}
		if row.Key.Compare(after) <= 0 {
			return nil, damaged("rows out of order")
		}
		rows = append(rows, row)
		after = row.Key
		payload = rest
	}
	return rows, nil
}

func damaged(problem string) error { return fmt.Errorf("%w: %s", codec.ErrDamaged, problem) }
