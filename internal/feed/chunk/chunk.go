package chunk

import (
	"encoding/binary"
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// SnapshotInfo describes the snapshot that a chunk was cut from.
type SnapshotInfo struct {
	Dataset  binlog.DatasetID
	Edition  binlog.Edition
	Node     binlog.NodeID
	Position binlog.Position
	// StreamSeq is the message in the feed's stream that holds Position.
	StreamSeq uint64
	Mirrored  bool
	// Level travels in the envelope of each of the chunk's messages.
	Level binlog.Level
	// History comes with the chunk that begins at the first key.
	History binlog.History
	// Permille estimates how much of the store lies up to the chunk's end.
	Permille uint64
	// Last says that no further chunk answers the request.
	Last bool
}

// Chunk says how the rows above After, up to Through, stood at Position: as in
// Spans, and everywhere else as the request's digests have them.
type Chunk struct {
	SnapshotInfo
	After, Through binlog.Key
	Spans          []binlog.Span
	// Bytes is what the chunk, and any request for it, took on the wire.
	Bytes int
}

// What an answer holds.
const (
	answerPart    = 0
	answerWorking = 1
	answerRefused = 2
)

// KeepaliveMessage returns the message that says that a chunk is still on its way.
func KeepaliveMessage() []byte { return wire.EncodeEnvelope(wire.KindAnswer, []byte{answerWorking}) }

// ErrorMessage returns the message that ends an answer with an error.
func ErrorMessage(reason string) []byte {
	return wire.EncodeEnvelope(wire.KindAnswer, []byte{answerRefused}, []byte(reason))
}

// Window is how many parts of a large chunk may be under way. Each further one
// waits for a Credit, or a broker would take a sink on a slow link for dead.
const Window = 4

// CreditMessage returns the message by which a sink lets one more part come.
func CreditMessage(sink string) []byte { return wire.EncodeEnvelope(wire.KindCredit, []byte(sink)) }

// ParseCredit returns the sink that sent a Credit, and false for other messages.
func ParseCredit(msg []byte) (sink string, ok bool) {
	in := wire.DecodeEnvelope(wire.KindCredit, msg)
	return string(in.Rest()), in.Err() == nil
}

// Messages returns the finished chunk.
func (c *Builder) Messages(o SnapshotInfo) [][]byte {
	out := binary.BigEndian.AppendUint64(make([]byte, 0, len(c.rows)+1024), uint64(o.Dataset))
	out = binary.AppendUvarint(out, uint64(o.Edition))
	out = binary.AppendUvarint(codec.AppendPosition(binary.BigEndian.AppendUint32(out, uint32(o.Node)), o.Position), o.StreamSeq)
	out = codec.AppendBool(codec.AppendBool(binary.AppendUvarint(out, o.Permille), o.Mirrored), o.Last)
	out = binary.AppendUvarint(out, uint64(len(o.History)))
	for _, start := range o.History {
		out = codec.AppendPosition(out, start)
	}
	out = binary.AppendUvarint(codec.AppendBytes(codec.AppendBytes(out, c.after), c.through), uint64(len(c.spans)))
	from := 0
	for _, s := range c.spans {
		out = binary.AppendUvarint(codec.AppendBytes(codec.AppendBytes(out, s.after), s.through), uint64(s.count))
		out = append(out, c.rows[from:s.end]...)
		from = s.end
	}
	return wire.Split(o.Level, wire.KindAnswer, []byte{answerPart}, out)
}

// Receiver turns the messages of an answer back into chunks.
type Receiver struct {
	parts wire.Reassembler
	bytes int
	// owesCredit says that the source waits for a Credit for the last message.
	owesCredit bool
}

// Add takes the answer's next message, and returns a chunk once it is whole.
func (r *Receiver) Add(msg []byte) (c Chunk, whole bool, err error) {
	r.bytes += len(msg)
	r.owesCredit = false
	in, level := wire.DecodeEnvelopeWithLevel(wire.KindAnswer, msg)
	switch in.Byte() {
	case answerWorking:
		return Chunk{}, false, nil
	case answerRefused:
		return Chunk{}, false, errors.New(string(in.Rest()))
	}
	part := wire.ReadPart(&in)
	if in.Err() != nil {
		return Chunk{}, false, in.Err()
	}
	r.owesCredit = part.Index+Window < part.Count
	payload, whole, err := r.parts.Add(part)
	if !whole {
		return Chunk{}, false, err
	}
	c, err = parse(payload)
	c.Level = level
	c.Bytes = r.bytes
	r.bytes = 0
	return c, err == nil, codec.Checksummed(err)
}

func parse(payload []byte) (Chunk, error) {
	in := codec.NewReader(payload)
	c := Chunk{SnapshotInfo: SnapshotInfo{
		Dataset: binlog.DatasetID(in.Uint64()), Edition: binlog.Edition(in.Uvarint()), Node: binlog.NodeID(in.Uint32()),
		Position: codec.ReadPosition[binlog.Epoch](&in), StreamSeq: in.Uvarint(), Permille: in.Uvarint(), Mirrored: in.Bool(), Last: in.Bool(),
	}}
	for range in.Count(16) {
		c.History = append(c.History, codec.ReadPosition[binlog.Epoch](&in))
	}
	c.After, c.Through = in.Bytes(), in.Bytes()
	c.Spans = make([]binlog.Span, in.Count(3))
	at := c.After
	for i := range c.Spans {
		s := binlog.Span{After: in.Bytes(), Through: in.Bytes(), Rows: make([]binlog.Row, in.Count(16))}
		in.Require(at.Compare(s.After) <= 0 && s.After.Compare(s.Through) < 0, "spans out of order")
		at = s.After
		rest := in.Rest()
		for j := 0; j < len(s.Rows) && in.Err() == nil; j++ {
			var err error
			s.Rows[j], rest, err = binlog.CutRow(rest)
			in.Fail(err)
			in.Require(at.Compare(s.Rows[j].Key) < 0, "rows out of order")
			at = s.Rows[j].Key
		}
		in.Require(at.Compare(s.Through) <= 0, "a row beyond its span")
		if in.Err() != nil {
			break
		}
		in = codec.NewReader(rest)
		c.Spans[i] = s
		at = s.Through
	}
	in.Require(c.After.Compare(c.Through) < 0 && at.Compare(c.Through) <= 0, "a span beyond its chunk")
	return c, in.Done()
}
