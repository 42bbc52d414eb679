package binlog

import (
	"bytes"
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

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

// UnmarshalBinary reads what MarshalBinary gave, and keeps no part of data.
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
