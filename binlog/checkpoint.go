package binlog

import (
	"bytes"
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Checkpoint says what a copy of a store holds: up to Cursor, the rows that an Edition
// of Dataset had at Position. The zero Checkpoint describes a copy that has not begun.
// Store a checkpoint in the same atomic write as the data that it describes.
type Checkpoint struct {
	Dataset  DatasetID
	Edition  Edition
	Position Position
	// Cursor is the last key that was copied, and EndKey once COPY is over.
	Cursor Key
	// Mirrored says that the dataset keeps tombstones and tallies.
	Mirrored bool
	// Level is the dataset's format level at Position.
	Level Level
	// StreamSeq is the number of a message near Position in the feed's stream. A sink
	// begins its search for Position there. It may be 0.
	StreamSeq uint64
	// Gaps counts the times that the copy was found to be out of sync.
	Gaps uint64
}

// Complete reports whether COPY is over.
func (c Checkpoint) Complete() bool { return c.Cursor.IsEnd() }

// AppendBinary appends the checkpoint in a versioned form. It never fails.
func (c Checkpoint) AppendBinary(dst []byte) ([]byte, error) {
	if c.Level == Level1 {
		dst = append(dst, versionWithoutLevel)
	} else {
		dst = append(dst, versionWithLevel, byte(c.Level.Number()))
	}
	dst = codec.AppendBool(dst, c.Mirrored)
	dst = binary.BigEndian.AppendUint64(dst, uint64(c.Dataset))
	dst = binary.BigEndian.AppendUint64(dst, uint64(c.Edition))
	dst = codec.AppendPosition(dst, c.Position)
	dst = binary.BigEndian.AppendUint64(dst, c.StreamSeq)
	dst = binary.BigEndian.AppendUint64(dst, c.Gaps)
	return codec.AppendBytes(dst, c.Cursor), nil
}

// MarshalBinary returns what AppendBinary appends. It never fails.
func (c Checkpoint) MarshalBinary() ([]byte, error) { return c.AppendBinary(nil) }

// UnmarshalBinary reads what MarshalBinary returned. The result shares no memory with data.
func (c *Checkpoint) UnmarshalBinary(data []byte) error {
	in := codec.NewReader(data)
	level := Level1
	if in.Version("checkpoint", versionWithLevel) == versionWithLevel {
		level = levelFromNumber(&in, "checkpoint", in.Byte())
	}
	*c = Checkpoint{
		Level:     level,
		Mirrored:  in.Bool(),
		Dataset:   DatasetID(in.Uint64()),
		Edition:   Edition(in.Uint64()),
		Position:  codec.ReadPosition[Epoch](&in),
		StreamSeq: in.Uint64(),
		Gaps:      in.Uint64(),
		Cursor:    bytes.Clone(in.Bytes()),
	}
	return in.Done()
}
