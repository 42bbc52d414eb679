package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// targetFrameBytes is the size, before compression, at which a frame takes no
// further row.
const targetFrameBytes = 1 << 20

// Write writes a backup of one snapshot of the store to out. The store goes on taking
// writes meanwhile. After each frame Write calls onProgress with the last key
// written, and an error from that ends the backup.
func Write(out io.Writer, store *engine.Engine, onProgress func(binlog.Key) error) (summary Summary, err error) {
	// The snapshot keeps overwritten rows on disk. If the store stops taking writes
	// during the backup, the disk may be full, so the backup ends to free that space.
	// A store that took no writes to begin with can still be backed up.
	wasWritable := store.WriteError() == nil
	checkDisk := func() error {
		if err := store.WriteError(); err != nil && wasWritable {
			return fmt.Errorf("the backup was stopped to free the disk space that it holds: %w", err)
		}
		return nil
	}

	err = store.Read(func(v *engine.View) error {
		h, err := newHeader(v)
		if err != nil {
			return err
		}
		w, err := newFrameWriter(out, h.checkpoint.Level)
		if err != nil {
			return err
		}
		if err := w.writeFrame(frameHeader, h.encode()); err != nil {
			return err
		}

		rowCount, err := writeRows(w, v, checkDisk, onProgress)
		if err != nil {
			return err
		}

		err = w.writeFrame(frameEnd, binary.BigEndian.AppendUint64(nil, rowCount))
		summary = h.summary(rowCount, w.written)
		return err
	})
	return summary, err
}

// newHeader describes a snapshot. It fails if the store is in a COPY or an import.
func newHeader(v *engine.View) (header, error) {
	state := v.State()
	if !state.Complete() || state.Loading {
		return header{}, errors.New("this node holds no complete copy of the data at present: " +
			"wait for SYNC, or back up another node")
	}

	h := header{taken: v.Now(), checkpoint: state.Checkpoint, history: state.History}
	h.checkpoint.Gaps = 0 // The count is about this node, and not about the data.
	v.ScanLocalMeta(func(name, value []byte) {
		// Entries under NodeMetaPrefix are about this node too, and may hold a password.
		if !bytes.HasPrefix(name, []byte(engine.NodeMetaPrefix)) {
			h.localMeta = append(h.localMeta, metaEntry{name: bytes.Clone(name), value: bytes.Clone(value)})
		}
	})
	return h, nil
}

// writeRows writes every row and tombstone of the snapshot, and returns their number.
//
// It opens a new iterator for each frame, and none is open while it waits for the
// output. An iterator keeps every LevelDB table of its moment on disk, which can
// double the store's size. The snapshot alone keeps only the overwritten rows.
func writeRows(
	w *frameWriter, v *engine.View, checkDisk func() error, onProgress func(binlog.Key) error,
) (rowCount uint64, err error) {
	var payload []byte
	var lastKey binlog.Key
	for {
		payload = payload[:0]
		v.ScanRows(bytes.Clone(lastKey), binlog.EndKey(), true, func(row binlog.Row) bool {
			payload = row.Append(payload)
			lastKey = append(lastKey[:0], row.Key...)
			rowCount++
			return len(payload) < targetFrameBytes
		})
		if err := v.Err(); err != nil {
			return 0, err
		}
		if len(payload) == 0 {
			return rowCount, nil
		}

		if err := checkDisk(); err != nil {
			return 0, err
		}
		if err := w.writeFrame(frameRows, payload); err != nil {
			return 0, err
		}
		if err := onProgress(lastKey); err != nil {
			return 0, err
		}
	}
}
