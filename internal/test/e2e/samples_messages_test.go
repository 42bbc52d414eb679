package e2e

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file records the NATS messages of a release, and tests that the current build can read them.

// largeSampleValue returns a value that needs five messages. That is one more than a source sends without
// a credit from the sink. ChaCha8's output is the same in every version of Go.
func largeSampleValue() []byte {
	value := make([]byte, 2100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value) // Read never fails.
	return value
}

// sampleMessage stores the bytes of one message. To keep the samples small, a part of largeSampleValue
// between Head and Tail is stored only as its bounds, in Noise. The release's own checksum inside the
// message proves that it was reassembled correctly. The field names are stored in messages.json, so they
// must not change.
type sampleMessage struct {
	Head  []byte
	Noise [2]int `json:",omitzero"`
	Tail  []byte `json:",omitempty"`
}

// newSampleMessage looks for the middle of a message in large, and extends the match in both directions. A
// message that is small or does not match is stored in full.
func newSampleMessage(data, large []byte) sampleMessage {
	const probeSize = 32
	middle := len(data) / 2
	if len(data) < 16<<10 {
		return sampleMessage{Head: data}
	}

	found := bytes.Index(large, data[middle:middle+probeSize])
	if found < 0 {
		return sampleMessage{Head: data}
	}

	shift := found - middle
	from := middle
	to := middle
	for from > 0 && from+shift > 0 && data[from-1] == large[from+shift-1] {
		from--
	}

	for to < len(data) && to+shift < len(large) && data[to] == large[to+shift] {
		to++
	}
	return sampleMessage{Head: data[:from], Noise: [2]int{from + shift, to + shift}, Tail: data[to:]}
}

// saveMessages saves the messages between a failover leader and a new replica, grouped by kind.
func (f sampleWriter) saveMessages() {
	broker := startNATS(f.t, "")
	conn := openJetStream(f.t, broker.url).Conn()
	received := make(chan *nats.Msg, 1<<16)
	_, err := conn.ChanSubscribe(">", received)
	mustSucceed(f.t, err)
	mustSucceed(f.t, conn.Flush())

	large := largeSampleValue()
	leader := awaitLeader(startNodeWith(f.t, f.program, "--nats", broker.url, "--failover"))
	writeEveryOp(leader, "sent")
	leader.awaitAllPublished()
	leader.do("set", "~large", string(large))
	f.saveStatus("messages-status.json", leader)
	replica := startNodeWith(f.t, f.program, "--nats", broker.url, "--replica-of", "main")
	replica.awaitSync(leader)

	replica.do("catchup", "0")
	replica.stop()
	leader.stop()
	mustSucceed(f.t, conn.Flush())
	conn.Close()

	byKind := map[string][]sampleMessage{}
	for len(received) > 0 {
		msg := <-received
		kind := messageKind(msg)
		message := newSampleMessage(msg.Data, large)
		seen := slices.ContainsFunc(byKind[kind], func(m sampleMessage) bool { return reflect.DeepEqual(m, message) })
		if kind != "" && !seen {
			byKind[kind] = append(byKind[kind], message)
		}
	}

	text, err := json.MarshalIndent(byKind, "", " ")
	mustSucceed(f.t, err)
	writeSample(f.t, f.folder, "messages.json", append(text, '\n'))
}

// messageKind returns the kind of a feed or lease message, and "" for any other NATS message.
func messageKind(msg *nats.Msg) string {
	last := msg.Subject[strings.LastIndex(msg.Subject, ".")+1:]
	if strings.HasPrefix(msg.Subject, "$KV.") {
		return "lease"
	}
	if len(msg.Data) < 4 || !bytes.HasPrefix(msg.Data, []byte("SJ")) {
		return ""
	}
	if msg.Data[3] == 'J' {
		return map[string]string{"beat": "heartbeat", "ask": "ask", "report": "report"}[last]
	}
	return map[byte]string{'L': "log", 'Q': "request", 'C': "answer", 'M': "credit"}[msg.Data[3]]
}

// messages returns the release's messages of one kind, in their order.
func (s releaseSamples) messages(kind string) [][]byte {
	s.t.Helper()
	var byKind map[string][]sampleMessage
	mustSucceed(s.t, json.Unmarshal(s.read("messages.json"), &byKind))
	if len(byKind[kind]) == 0 {
		s.t.Fatalf("there is no sample of a %s message", kind)
	}
	large := largeSampleValue()
	var messages [][]byte
	for _, m := range byKind[kind] {
		messages = append(messages, slices.Concat(m.Head, large[m.Noise[0]:m.Noise[1]], m.Tail))
	}
	return messages
}

// mustContainSampleRows applies a batch to an empty store, and fails the test unless the store then holds
// exactly what saveMessages wrote to the leader.
func mustContainSampleRows(t *testing.T, batch binlog.Batch, at binlog.Position) {
	t.Helper()
	store, err := engine.Open(t.TempDir(), engine.Options{})
	mustSucceed(t, err)
	defer store.Close()

	batch.Checkpoint = binlog.Checkpoint{Position: at}
	mustSucceed(t, store.Apply(batch))

	got := testkit.EngineContents(t, store)
	if len(got.Deadlines) != 2 || got.Deadlines["sent/mortal"] == 0 || got.Deadlines["sent/doomed"] == 0 {
		t.Errorf("the deadlines are %v", got.Deadlines)
	}

	got.Deadlines = nil
	want := eventtest.RowContents(nil)
	want.Keys = map[string]string{
		"sent/plain": "value", "sent/counter": "12", "sent/\x00\xff": "\xfe\n", "sent/done": "yes",
		"sent/mortal": "1", "sent/spared": "1", "sent/doomed": "1", "~large": string(largeSampleValue()),
	}

	want.Hashes["sent/hash"] = map[string]string{"a": "1", "c": "7"}
	want.ZSets["sent/zset"] = map[string]string{"low": "-5", "high": "10"}
	want.Queues["sent/queue"] = []string{"front", "B", "c"}
	if diff := got.Diff(want); diff != "" {
		t.Error(diff)
	}
}

func TestReleasedLogAndCopyMessagesAreRead(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		source := s.status("messages-status.json")
		var log binlog.Batch
		var unpacker wire.Unpacker
		for _, msg := range s.messages("log") {
			run, complete, err := unpacker.Add(msg)
			mustSucceed(t, err)
			if complete && run.Dataset != source.Dataset {
				t.Errorf("a run has the header %+v", run.Header)
			}
			log.Commits = append(log.Commits, run.Commits...)
		}

		mustContainSampleRows(t, log, source.Position)

		copied := binlog.Batch{Reset: true}
		var receiver chunk.Receiver
		for _, msg := range s.messages("answer") {
			c, complete, err := receiver.Add(msg)
			mustSucceed(t, err)
			if complete && (c.Dataset != source.Dataset || c.Position != source.Position) {
				t.Errorf("a chunk has the origin %+v", c.SnapshotInfo)
			}
			copied.Spans = append(copied.Spans, c.Spans...)
		}

		mustContainSampleRows(t, copied, source.Position)

		request, err := chunk.ParseRequest(s.messages("request")[0])
		if err != nil || request.Sink == "" || !reflect.DeepEqual(request.Digests, new(chunk.DigestBuilder).Digests()) {
			t.Errorf("the request of an empty sink is %+v: %v", request, err)
		}
		if creditSender, ok := chunk.ParseCredit(s.messages("credit")[0]); !ok || creditSender != request.Sink {
			t.Errorf("the credit is from %q, want %q", creditSender, request.Sink)
		}
	})
}

// mustKeepEveryField encodes decoded as JSON again, and fails the test unless every field of the original
// JSON is still there with the same value.
func mustKeepEveryField[T any](t *testing.T, original []byte, decoded T) {
	t.Helper()
	again, err := json.Marshal(decoded)
	mustSucceed(t, err)
	var want, got map[string]json.RawMessage
	mustSucceed(t, json.Unmarshal(original, &want))
	mustSucceed(t, json.Unmarshal(again, &got))
	for name, value := range want {
		if !bytes.Equal(got[name], value) {
			t.Errorf("%s was read as %s, which changes %q", original, again, name)
		}
	}
}

// mustReadControls fails the test unless each sample of one kind of control message decodes without loss.
func mustReadControls[T wire.Control](s releaseSamples, kind string) {
	s.t.Helper()
	const envelopeSize = 8
	for _, msg := range s.messages(kind) {
		decoded, err := wire.Unmarshal[T](msg)
		mustSucceed(s.t, err)
		mustKeepEveryField(s.t, msg[envelopeSize:], decoded)
	}
}

func TestReleasedControlMessagesAreRead(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		mustReadControls[wire.Heartbeat](s, "heartbeat")
		mustReadControls[wire.HeartbeatRequest](s, "ask")
		mustReadControls[wire.SinkReport](s, "report")
		for _, msg := range s.messages("lease") {
			var record lease.Record
			mustSucceed(t, json.Unmarshal(msg, &record))
			mustKeepEveryField(t, msg, record)
		}
	})
}
