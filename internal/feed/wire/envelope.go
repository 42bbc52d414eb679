// Package wire gives the bytes of what travels over NATS: the messages of a
// feed's stream, and the small ones that sources and sinks exchange beside it.
// It does no I/O. docs/formats.md has the layouts.
package wire

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Kind says what a message holds.
type Kind byte

// The kinds of message.
const (
	KindLog     Kind = 'L'
	KindRequest Kind = 'Q'
	KindAnswer  Kind = 'C'
	KindCredit  Kind = 'M'
	kindControl Kind = 'J'
)

const (
	magic        = "SJ"
	envelopeSize = 8
	// MaxMessage bounds every message. It is half of NATS's default limit.
	MaxMessage = 512 << 10
	partSize   = MaxMessage - 128
	maxPayload = binlog.MaxCommit + 16<<20
)

// A version 1 envelope holds only what release 1 can read. In version 2, the
// number of the dataset's level follows the envelope. Release 1 refuses that
// version cleanly, whereas it would take unknown content for damage.
const (
	versionWithoutLevel = 1
	versionWithLevel    = 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// EncodeEnvelope wraps a body in the envelope: magic, version, kind and checksum.
// It is for messages without rows, which every release must read.
func EncodeEnvelope(kind Kind, body ...[]byte) []byte { return sealAt(binlog.Level1, kind, body...) }

func sealAt(level binlog.Level, kind Kind, body ...[]byte) []byte {
	envelope := []byte{magic[0], magic[1], versionWithoutLevel, byte(kind), 0, 0, 0, 0}
	if level > binlog.Level1 {
		envelope[2] = versionWithLevel
		envelope = append(envelope, byte(level.Number()))
	}
	msg := slices.Concat(append([][]byte{envelope}, body...)...)
	binary.BigEndian.PutUint32(msg[4:], checksum(msg))
	return msg
}

func checksum(msg []byte) uint32 {
	return crc32.Update(crc32.Checksum(msg[:4], castagnoli), castagnoli, msg[envelopeSize:])
}

// DecodeEnvelope checks the envelope, and returns a reader of the body that has failed
// already if the envelope is wrong. Every version keeps this envelope, so that
// damage is not taken for a newer format.
func DecodeEnvelope(kind Kind, msg []byte) codec.Reader {
	in, _ := DecodeEnvelopeWithLevel(kind, msg)
	return in
}

// DecodeEnvelopeWithLevel is Open, and also returns the level that the envelope names.
func DecodeEnvelopeWithLevel(kind Kind, msg []byte) (codec.Reader, binlog.Level) {
	in := codec.NewReader(msg)
	in.Require(len(msg) >= envelopeSize && string(msg[:2]) == magic, "it is no message of ssdbjet")
	in.Require(in.Err() == nil && binary.BigEndian.Uint32(msg[4:]) == checksum(msg), "its checksum is wrong")
	in.Byte()
	in.Byte()
	version := in.Version("message", versionWithLevel)
	in.Require(Kind(in.Byte()) == kind, "it is of another kind")
	in.Uint32()
	if version != versionWithLevel {
		return in, binlog.Level1
	}
	number := in.Byte()
	in.Level("message", number, binlog.MaxLevel().Number())
	return in, binlog.Level(number - 1)
}

// Compress packs a payload.
func Compress(payload []byte) []byte { return s2.Encode(nil, payload) }

// Decompress undoes Compress.
func Decompress(packed []byte) ([]byte, error) {
	if size, err := s2.DecodedLen(packed); err != nil || size > maxPayload {
		return nil, fmt.Errorf("%w: its size is impossible", codec.ErrDamaged)
	}
	payload, err := s2.Decode(nil, packed)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", codec.ErrDamaged, err)
	}
	return payload, nil
}

// Part is one message's share of a compressed payload.
type Part struct {
	Index, Count uint64
	Data         []byte
}

// Split compresses a payload into as many messages as it needs, each of which
// begins with head. The payload holds nothing above level.
func Split(level binlog.Level, kind Kind, head, payload []byte) (msgs [][]byte) {
	parts := slices.Collect(slices.Chunk(Compress(payload), partSize))
	for i, part := range parts {
		numbers := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(i)), uint64(len(parts)))
		msgs = append(msgs, sealAt(level, kind, head, numbers, part))
	}
	return msgs
}

// ReadPart reads what Split put behind head.
func ReadPart(in *codec.Reader) Part {
	p := Part{in.Uvarint(), in.Uvarint(), in.Rest()}
	in.Require(p.Index < p.Count && p.Count <= 2*maxPayload/partSize && len(p.Data) <= MaxMessage, "its parts are misnumbered")
	return p
}

// Reassembler puts a payload together again.
type Reassembler struct {
	next, count uint64
	packed      []byte
}

// Add takes the next part, and returns the payload once it is whole. A first
// part discards what was unfinished, and a part out of turn is dropped.
func (j *Reassembler) Add(p Part) (payload []byte, whole bool, err error) {
	switch {
	case p.Index == 0:
		*j = Reassembler{1, p.Count, slices.Clip(p.Data)}
	case p.Index == j.next && p.Count == j.count:
		j.next, j.packed = j.next+1, append(j.packed, p.Data...)
	default:
		*j = Reassembler{}
		return nil, false, nil
	}
	if j.next < j.count {
		return nil, false, nil
	}
	payload, err = Decompress(j.packed)
	*j = Reassembler{}
	return payload, err == nil, err
}
