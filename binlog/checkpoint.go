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
	for _, n := range [...]uint64{uint64(c.Dataset), uint64(c.Edition), uint64(c.Position.Epoch), c.Position.Seq, c.StreamSeq, c.Gaps} {
		dst = binary.BigEndian.AppendUint64(dst, n)
	}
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
		Position:  Position{Epoch(in.Uint64()), in.Uint64()},
		StreamSeq: in.Uint64(),
		Gaps:      in.Uint64(),
		Cursor:    bytes.Clone(in.Bytes()),
	}
	return in.Done()
}
