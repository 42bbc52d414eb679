// Package wire encodes and decodes the messages that travel over NATS between a
// source and its sinks. It does no I/O.
//
// Start with envelope.go, which has the header that every message begins with.
// log.go has the messages of a feed's stream, parts.go splits a payload that is
// too large for one message, and control.go has the heartbeats and reports that
// travel beside the stream. The messages of a COPY are in package chunk.
// docs/reference/formats.md gives every layout.
package wire

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Kind says what a message holds.
type Kind byte

// The kinds of message. Their values are part of the format.
const (
	KindLog     Kind = 'L' // commits, in the feed's stream
	KindRequest Kind = 'Q' // A sink's request for the chunks of a COPY.
	KindAnswer  Kind = 'C' // The source's answer to that request.
	KindCredit  Kind = 'M' // A sink's permission to send more of a large chunk.
	kindControl Kind = 'J' // A heartbeat, a heartbeat request or a report, as JSON.
)

// MaxMessage is the size limit of every message. It is half of NATS's default
// max_payload.
const MaxMessage = 512 << 10

// The envelope is the first eight bytes of every message:
//
//	"SJ" | version (1 byte) | kind (1 byte) | CRC-32C of all other bytes (4 bytes)
//
// Every later version keeps these eight bytes. A reader can therefore verify the
// checksum first, and never mistakes damage for a newer format.
const (
	magic          = "SJ"
	versionOffset  = 2
	checksumOffset = 4
	envelopeSize   = 8
)

// A version 1 message holds only what release 1 can read. In version 2, one byte
// with the dataset's format level follows the envelope. Release 1 refuses that
// version with a clear error, whereas it would report unknown content as damage.
const (
	versionWithoutLevel = 1
	versionWithLevel    = 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// EncodeEnvelope returns a message made of a version 1 envelope and the pieces of
// body. It is for messages without rows, which every release must be able to read.
func EncodeEnvelope(kind Kind, body ...[]byte) []byte {
	return encodeEnvelopeWithLevel(binlog.Level1, kind, body...)
}

// encodeEnvelopeWithLevel returns a message in the lowest version that can carry
// rows of the given format level.
func encodeEnvelopeWithLevel(level binlog.Level, kind Kind, body ...[]byte) []byte {
	envelope := []byte{magic[0], magic[1], versionWithoutLevel, byte(kind), 0, 0, 0, 0}
	if level > binlog.Level1 {
		envelope[versionOffset] = versionWithLevel
		envelope = append(envelope, byte(level.Number()))
	}

	pieces := append([][]byte{envelope}, body...)
	msg := slices.Concat(pieces...)
	binary.BigEndian.PutUint32(msg[checksumOffset:], checksum(msg))
	return msg
}

// checksum covers all of msg except the four bytes that store the checksum.
func checksum(msg []byte) uint32 {
	sum := crc32.Checksum(msg[:checksumOffset], castagnoli)
	return crc32.Update(sum, castagnoli, msg[envelopeSize:])
}

// DecodeEnvelope checks that msg is an undamaged message of the given kind, and
// returns a reader of its body. If a check fails, the reader holds that error.
func DecodeEnvelope(kind Kind, msg []byte) codec.Reader {
	in, _ := DecodeEnvelopeWithLevel(kind, msg)
	return in
}

// DecodeEnvelopeWithLevel is like DecodeEnvelope, and also returns the format
// level that the message declares.
func DecodeEnvelopeWithLevel(kind Kind, msg []byte) (codec.Reader, binlog.Level) {
	in := codec.NewReader(msg)
	hasEnvelope := len(msg) >= envelopeSize && string(msg[:len(magic)]) == magic
	in.Require(hasEnvelope, "it is not a message of ssdbjet")
	intact := hasEnvelope && binary.BigEndian.Uint32(msg[checksumOffset:]) == checksum(msg)
	in.Require(intact, "its checksum is wrong")

	for range len(magic) {
		in.Byte()
	}
	version := in.Version("message", versionWithLevel)
	in.Require(Kind(in.Byte()) == kind, "it is of another kind")
	in.Uint32() // The checksum, which was verified above.
	if version != versionWithLevel {
		return in, binlog.Level1
	}

	number := in.Byte()
	in.Level("message", number, binlog.MaxLevel().Number())
	return in, binlog.Level(number - 1) // Stored numbers count from 1, and Level from 0.
}
