package chunk

import (
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file defines a chunk, and encodes and decodes it.

// Chunk describes the source's rows above After, up to and including Through, as
// they were at Position. The ranges that differ from the request's digests are in
// Spans. Everywhere else, the source had the rows that the digests describe.
type Chunk struct {
	SnapshotInfo
	After, Through binlog.Key
	Spans          []binlog.Span
	// Bytes is the size of the chunk's messages. For the first chunk of an answer
	// it includes the size of the request.
	Bytes int
}

// SnapshotInfo describes the snapshot that a chunk was read from. Each chunk comes
// from a snapshot of its own.
type SnapshotInfo struct {
	Dataset  binlog.DatasetID
	Edition  binlog.Edition
	Node     binlog.NodeID
	Position binlog.Position
	// StreamSeq is the number of the message in the feed's stream that holds Position.
	StreamSeq uint64
	Mirrored  bool
	// Level is the dataset's format level. It is not in the chunk's payload, but in
	// the envelope of each of its messages.
	Level binlog.Level
	// History is set only in the chunk that begins at the first key.
	History binlog.History
	// ProgressPermille estimates, in thousandths, how much of the store lies before the
	// chunk's end.
	ProgressPermille uint64
	// Last says that this is the last chunk of the answer to a request.
	Last bool
}

// These are the smallest encoded sizes of a list's items. They let the decoder
// refuse an impossible count before it allocates.
const (
	positionSize = 16
	minSpanSize  = 3
	minRowSize   = 16
)

// Messages encodes the finished chunk, and returns the messages that carry it.
func (b *Builder) Messages(info SnapshotInfo) [][]byte {
	const headerRoom = 1024 // An estimate; append grows the buffer if it is too low.
	out := make([]byte, 0, len(b.rows)+headerRoom)
	out = appendSnapshotInfo(out, info)
	out = codec.AppendBytes(out, b.after)
	out = codec.AppendBytes(out, b.through)
	out = binary.AppendUvarint(out, uint64(len(b.spans)))

	rowsStart := 0
	for _, span := range b.spans {
		out = codec.AppendBytes(out, span.after)
		out = codec.AppendBytes(out, span.through)
		out = binary.AppendUvarint(out, uint64(span.rowCount))
		out = append(out, b.rows[rowsStart:span.rowsEnd]...)
		rowsStart = span.rowsEnd
	}
	return wire.Split(info.Level, wire.KindAnswer, []byte{answerPart}, out)
}

func appendSnapshotInfo(dst []byte, info SnapshotInfo) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(info.Dataset))
	dst = binary.AppendUvarint(dst, uint64(info.Edition))
	dst = binary.BigEndian.AppendUint32(dst, uint32(info.Node))
	dst = codec.AppendPosition(dst, info.Position)
	dst = binary.AppendUvarint(dst, info.StreamSeq)
	dst = binary.AppendUvarint(dst, info.ProgressPermille)
	dst = codec.AppendBool(dst, info.Mirrored)
	dst = codec.AppendBool(dst, info.Last)
	dst = binary.AppendUvarint(dst, uint64(len(info.History)))
	for _, epochStart := range info.History {
		dst = codec.AppendPosition(dst, epochStart)
	}
	return dst
}

func readSnapshotInfo(in *codec.Reader) SnapshotInfo {
	info := SnapshotInfo{
		Dataset:          binlog.DatasetID(in.Uint64()),
		Edition:          binlog.Edition(in.Uvarint()),
		Node:             binlog.NodeID(in.Uint32()),
		Position:         codec.ReadPosition[binlog.Epoch](in),
		StreamSeq:        in.Uvarint(),
		ProgressPermille: in.Uvarint(),
		Mirrored:         in.Bool(),
		Last:             in.Bool(),
	}
	for range in.Count(positionSize) {
		info.History = append(info.History, codec.ReadPosition[binlog.Epoch](in))
	}
	return info
}

// parseChunk decodes the payload that Builder.Messages encoded. It checks that the
// spans are in key order and lie within the chunk.
func parseChunk(payload []byte) (Chunk, error) {
	in := codec.NewReader(payload)
	chunk := Chunk{
		SnapshotInfo: readSnapshotInfo(&in),
		After:        in.Bytes(),
		Through:      in.Bytes(),
		Spans:        make([]binlog.Span, in.Count(minSpanSize)),
	}

	previousEnd := chunk.After
	for i := range chunk.Spans {
		span := readSpan(&in, previousEnd)
		if in.Err() != nil {
			break
		}
		chunk.Spans[i] = span
		previousEnd = span.Through
	}

	hasKeys := chunk.After.Compare(chunk.Through) < 0
	in.Require(hasKeys && previousEnd.Compare(chunk.Through) <= 0, "a span beyond its chunk")
	return chunk, in.Done()
}

// readSpan reads one span, which must not begin before previousEnd. It checks that
// the rows are in key order and lie within the span.
func readSpan(in *codec.Reader, previousEnd binlog.Key) binlog.Span {
	span := binlog.Span{
		After:   in.Bytes(),
		Through: in.Bytes(),
		Rows:    make([]binlog.Row, in.Count(minRowSize)),
	}
	hasKeys := span.After.Compare(span.Through) < 0
	in.Require(hasKeys && previousEnd.Compare(span.After) <= 0, "spans out of order")

	// binlog.CutRow works on a slice. So the rows are cut from the unread bytes, and
	// the reader is then reset to what follows them.
	rest := in.Rest()
	lastKey := span.After
	for i := 0; i < len(span.Rows) && in.Err() == nil; i++ {
		var err error
		span.Rows[i], rest, err = binlog.CutRow(rest)
		in.Fail(err)
		in.Require(lastKey.Compare(span.Rows[i].Key) < 0, "rows out of order")
		lastKey = span.Rows[i].Key
	}
	in.Require(lastKey.Compare(span.Through) <= 0, "a row beyond its span")
	if in.Err() == nil {
		*in = codec.NewReader(rest)
	}
	return span
}
