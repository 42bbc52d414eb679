package chunk

import (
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

func summarize(rows []binlog.Row) Request {
	s := DigestBuilder{Limit: 1 << 30}
	for _, row := range rows {
		s.Add(row)
	}
	return Request{Sink: "s", After: binlog.Key{}, Budget: 1, Digests: s.Digests()}
}

func cut(r Request, rows []binlog.Row) []byte {
	var c Builder
	c.Reset(r.After, r.Digests, 1<<20)
	for _, row := range rows {
		c.Add(row)
	}
	c.Finish()
	return c.Messages(SnapshotInfo{Dataset: 7, History: binlog.History{{Epoch: 1}}})[0]
}

func TestOnlyRangesThatDifferTravel(t *testing.T) {
	request := summarize(sampleRows(1000))
	if parsed, err := ParseRequest(request.Marshal()); err != nil || !reflect.DeepEqual(parsed, request) {
		t.Fatalf("the request came back as %+v, %v", parsed, err)
	}
	source := sampleRows(990)
	source[500].Stamp.Time++
	c, _, err := new(Receiver).Add(cut(request, source))
	if err != nil || !c.Through.IsEnd() || len(c.Spans) != 2 {
		t.Fatalf("got %+v, %v", c, err)
	}
	if changed, removed := c.Spans[0], c.Spans[1]; len(changed.Rows) != rangeRows || len(removed.Rows) != 990%rangeRows || !removed.Through.IsEnd() {
		t.Errorf("the spans hold %d and %d rows, up to %v", len(changed.Rows), len(removed.Rows), removed.Through)
	}
}

func TestARequestFitsOneMessage(t *testing.T) {
	s := DigestBuilder{Limit: 1 << 40}
	key := make([]byte, binlog.MaxName)
	for i := 0; s.Add(binlog.Row{Key: binlog.HashKey(key, key)}); i++ {
		key[0], key[1] = byte((i+1)>>8), byte(i+1)
	}
	msg := Request{Digests: s.Digests()}.Marshal()
	if _, err := ParseRequest(msg); err != nil || len(msg) > wire.MaxMessage {
		t.Errorf("a request of %d bytes: %v", len(msg), err)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(summarize(sampleRows(30)).Marshal()[8:])
	f.Fuzz(func(t *testing.T, body []byte) {
		if r, err := ParseRequest(wire.EncodeEnvelope(wire.KindRequest, body)); err == nil && len(r.After) == 0 {
			if _, _, err := new(Receiver).Add(cut(r, sampleRows(30))); err != nil {
				t.Errorf("the answer to %+v cannot be read: %v", r, err)
			}
		}
	})
}

func FuzzChunk(f *testing.F) {
	payload, err := wire.Decompress(cut(summarize(nil), sampleRows(3))[11:])
	if err != nil {
		f.Fatal(err)
	}
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		c, err := parseChunk(payload)
		for _, span := range c.Spans {
			for _, row := range span.Rows {
				if err == nil && (row.Key.Compare(c.After) <= 0 || row.Key.Compare(c.Through) > 0) {
					t.Errorf("%v lies outside its chunk", row.Key)
				}
			}
		}
	})
}
