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

// Write writes a backup of one snapshot to out. It tells reached each key that it
// has come to.
func Write(out io.Writer, store *engine.Engine, reached func(binlog.Key) error) (s Summary, err error) {
	wasWritable := store.WriteError() == nil
	err = store.Read(func(v *engine.View) error {
		state := v.State()
		if !state.Complete() || state.Loading {
			return errors.New("this node holds no whole copy of the data at present: wait for SYNC, or back up another node")
		}
		h := header{taken: v.Now(), at: state.Checkpoint, history: state.History}
		h.at.Gaps = 0
		v.ScanLocalMeta(func(name, value []byte) {
			if !bytes.HasPrefix(name, []byte(engine.NodeMetaPrefix)) {
				h.notes = append(h.notes, metaEntry{bytes.Clone(name), bytes.Clone(value)})
			}
		})
		w, err := newWriter(out, state.Level)
		if err != nil {
			return err
		}
		if err := w.frame(frameHeader, h.encode()); err != nil {
			return err
		}
		var (
			payload []byte
			cursor  binlog.Key
			count   uint64
		)
		for {
			// An iterator keeps every table of its moment on disk, and a snapshot only
			// the overwritten rows. So none is open while out makes the backup wait.
			payload = payload[:0]
			v.ScanRows(bytes.Clone(cursor), binlog.EndKey(), true, func(row binlog.Row) bool {
				payload, cursor, count = row.Append(payload), append(cursor[:0], row.Key...), count+1
				return len(payload) < frameBytes
			})
			if v.Err() != nil {
				return v.Err()
			} else if len(payload) == 0 {
				break
			}
			if err := store.WriteError(); err != nil && wasWritable {
				return fmt.Errorf("the backup gives up the disk space that it holds: %w", err)
			}
			if err := w.frame(frameRows, payload); err != nil {
				return err
			}
			if err := reached(cursor); err != nil {
				return err
			}
		}
		err = w.frame(frameEnd, binary.BigEndian.AppendUint64(nil, count))
		s = h.summary(count, w.size)
		return err
	})
	return s, err
}
