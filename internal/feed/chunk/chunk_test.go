package chunk

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

func sampleRows(n int) (rows []binlog.Row) {
	for i := range n {
		rows = append(rows, binlog.Row{Key: binlog.KVKey(fmt.Appendf(nil, "key%05d", i)), Value: []byte("value")})
	}
	return rows
}

// requestFrom returns the request of a sink that holds rows.
func requestFrom(rows []binlog.Row) Request {
	digests := DigestBuilder{Limit: 1 << 30}
	for _, row := range rows {
		digests.Add(row)
	}
	return Request{Sink: "s", After: binlog.Key{}, Budget: 1, Digests: digests.Digests()}
}

// answerFrom returns the first message of the answer of a source that holds rows.
func answerFrom(request Request, rows []binlog.Row) []byte {
	var builder Builder
	builder.Reset(request.After, request.Digests, 1<<20)
	for _, row := range rows {
		builder.Add(row)
	}
	builder.Finish()
	return builder.Messages(SnapshotInfo{Dataset: 7, History: binlog.History{{Epoch: 1}}})[0]
}

func TestOnlyRangesThatDifferAreSent(t *testing.T) {
	request := requestFrom(sampleRows(1000))
	if parsed, err := ParseRequest(request.Marshal()); err != nil || !reflect.DeepEqual(parsed, request) {
		t.Fatalf("the request came back as %+v, %v", parsed, err)
	}

	// The source lacks the last ten rows, and has changed one in the middle.
	source := sampleRows(990)
	source[500].Stamp.Time++
	chunk, _, err := new(Receiver).Add(answerFrom(request, source))
	if err != nil || !chunk.Through.IsEnd() || len(chunk.Spans) != 2 {
		t.Fatalf("got %+v, %v", chunk, err)
	}
	changed := chunk.Spans[0]
	removed := chunk.Spans[1]
	if len(changed.Rows) != rangeRows || len(removed.Rows) != 990%rangeRows || !removed.Through.IsEnd() {
		t.Errorf("the spans hold %d and %d rows, up to %v", len(changed.Rows), len(removed.Rows), removed.Through)
	}
}

func TestARequestFitsOneMessage(t *testing.T) {
	digests := DigestBuilder{Limit: 1 << 40}
	key := make([]byte, binlog.MaxName)
	for i := 0; digests.Add(binlog.Row{Key: binlog.HashKey(key, key)}); i++ {
		binary.BigEndian.PutUint16(key, uint16(i+1))
	}
	msg := Request{Digests: digests.Digests()}.Marshal()
	if _, err := ParseRequest(msg); err != nil || len(msg) > wire.MaxMessage {
		t.Errorf("a request of %d bytes: %v", len(msg), err)
	}
}

// The fuzzers skip the bytes that would reject nearly all of their input.
const (
	envelopeSize = 8
	// An answer also has its kind, and the index and count of its part.
	answerHeaderSize = envelopeSize + 3
)

func FuzzRequest(f *testing.F) {
	f.Add(requestFrom(sampleRows(30)).Marshal()[envelopeSize:])
	f.Fuzz(func(t *testing.T, body []byte) {
		request, err := ParseRequest(wire.EncodeEnvelope(wire.KindRequest, body))
		if err == nil && len(request.After) == 0 {
			if _, _, err := new(Receiver).Add(answerFrom(request, sampleRows(30))); err != nil {
				t.Errorf("the answer to %+v cannot be read: %v", request, err)
			}
		}
	})
}

func FuzzChunk(f *testing.F) {
	payload, err := wire.Decompress(answerFrom(requestFrom(nil), sampleRows(3))[answerHeaderSize:])
	if err != nil {
		f.Fatal(err)
	}
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		chunk, err := parseChunk(payload)
		for _, span := range chunk.Spans {
			for _, row := range span.Rows {
				if err == nil && (row.Key.Compare(chunk.After) <= 0 || row.Key.Compare(chunk.Through) > 0) {
					t.Errorf("%v lies outside its chunk", row.Key)
				}
			}
		}
	})
}
