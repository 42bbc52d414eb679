package wire

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// A commit group or a chunk can be far larger than a NATS message. This file
// compresses such a payload, splits it into parts of one message each, and joins
// the parts again on the receiving side.

const (
	// partSize is the most compressed data in one message. The rest of MaxMessage
	// is room for the envelope, the header and the part's numbers.
	partSize = MaxMessage - 128
	// maxPayload limits a payload before compression: the largest commit, and room
	// for what travels with it. It also limits what a bad message can make a
	// reader allocate.
	maxPayload = binlog.MaxCommit + 16<<20
	// maxParts allows for a payload that compression has made larger.
	maxParts = 2 * maxPayload / partSize
)

// Compress compresses a payload in the S2 block format.
func Compress(payload []byte) []byte { return s2.Encode(nil, payload) }

// Decompress reverses Compress. Its errors wrap codec.ErrDamaged.
func Decompress(compressed []byte) ([]byte, error) {
	if size, err := s2.DecodedLen(compressed); err != nil || size > maxPayload {
		return nil, fmt.Errorf("%w: its size is impossible", codec.ErrDamaged)
	}
	payload, err := s2.Decode(nil, compressed)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", codec.ErrDamaged, err)
	}
	return payload, nil
}

// Part is the piece of a compressed payload that one message carries.
type Part struct {
	// Index counts from 0, and Count is how many parts the payload has.
	Index, Count uint64
	Data         []byte
}

// Split compresses a payload, and returns it as one message for each part. Every
// message repeats header before its part. level is the highest format level of
// anything in the payload.
func Split(level binlog.Level, kind Kind, header, payload []byte) (msgs [][]byte) {
	parts := slices.Collect(slices.Chunk(Compress(payload), partSize))
	for i, data := range parts {
		numbers := binary.AppendUvarint(nil, uint64(i))
		numbers = binary.AppendUvarint(numbers, uint64(len(parts)))
		msgs = append(msgs, encodeEnvelopeWithLevel(level, kind, header, numbers, data))
	}
	return msgs
}

// ReadPart reads the part that Split wrote after the header.
func ReadPart(in *codec.Reader) Part {
	part := Part{
		Index: in.Uvarint(),
		Count: in.Uvarint(),
		Data:  in.Rest(),
	}
	valid := part.Index < part.Count && part.Count <= maxParts && len(part.Data) <= MaxMessage
	in.Require(valid, "its parts are misnumbered")
	return part
}

// Reassembler joins parts into their payload. The zero value is ready to use.
type Reassembler struct {
	nextIndex  uint64
	count      uint64
	compressed []byte
}

// Add takes the next part, and returns the payload once all its parts have come.
//
// A first part discards any unfinished payload, because a writer that failed
// halfway begins again. A part that is out of order is dropped, together with the
// unfinished payload. Neither is an error here: the caller notices missing data by
// its positions or keys.
func (r *Reassembler) Add(part Part) (payload []byte, complete bool, err error) {
	switch {
	case part.Index == 0:
		// Clip makes a later append copy the data, instead of writing into the message.
		*r = Reassembler{nextIndex: 1, count: part.Count, compressed: slices.Clip(part.Data)}
	case part.Index == r.nextIndex && part.Count == r.count:
		r.nextIndex++
		r.compressed = append(r.compressed, part.Data...)
	default:
		*r = Reassembler{}
		return nil, false, nil
	}
	if r.nextIndex < r.count {
		return nil, false, nil
	}

	payload, err = Decompress(r.compressed)
	*r = Reassembler{}
	return payload, err == nil, err
}
