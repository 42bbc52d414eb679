package codec

import "encoding/binary"

// position has the fields of binlog.Position, so that each can be assigned to the
// other. This package cannot name that type, because binlog imports it.
type position[E ~uint64] = struct {
	Epoch E      `json:"epoch"`
	Seq   uint64 `json:"seq"`
}

// AppendPosition appends a binlog.Position as its epoch and then its seq, in
// eight bytes each. Every format stores a position in this way.
func AppendPosition[E ~uint64](dst []byte, p position[E]) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(p.Epoch))
	return binary.BigEndian.AppendUint64(dst, p.Seq)
}

// ReadPosition reads what AppendPosition wrote. E is binlog.Epoch.
func ReadPosition[E ~uint64](in *Reader) position[E] {
	epoch := E(in.Uint64())
	return position[E]{Epoch: epoch, Seq: in.Uint64()}
}
