package e2e

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests read the sample of format 1 in testdata/format1: a data folder and the messages of its feed.

// freeze names the folder that TestFreeze writes. A released sample is never rewritten: a new format gets
// a new sample.
var freeze = flag.String("freeze", "", "write a sample of the present formats to this new folder")

// frozenContents is what the writes of TestFreeze leave, on a mirrored dataset.
var frozenContents = testkit.Contents{
	Keys:   map[string]string{"plain": "value", "counter": "12", "mortal": "soon", "\x00\xff": "\xfe\n"},
	Hashes: map[string]map[string]string{"h": {"a": "1", "c": "3"}},
	ZSets:  map[string]map[string]string{"z": {"low": "-5", "high": "10"}},
	Queues: map[string][]string{"q": {"front", "B", "c"}},
}

// frozenFeed is the content of feed.json: a master's position, and one sample of each kind of message. The
// field names are stored in that file, so they must not change.
type frozenFeed struct {
	Position binlog.Position
	Log      [][]byte
	Request  []byte
	Chunk    []byte
	Beat     []byte
}

// TestFreeze is a tool rather than a test: with -freeze it writes a sample of the current formats.
func TestFreeze(t *testing.T) {
	if *freeze == "" {
		t.Skip("give -freeze FOLDER to write a sample")
	}
	mustSucceed(t, os.Mkdir(*freeze, 0o755)) // This fails if the sample exists already.
	master := startNode(t)
	master.do("multi_set", "plain", "value", "counter", "10", "gone", "1", "\x00\xff", "\xfe\n")
	master.do("multi_hset", "h", "a", "1", "b", "2", "c", "3")
	master.do("multi_zset", "z", "low", "-5", "high", "7")
	master.do("qpush", "q", "a", "b", "c")
	master.do("compact")
	master.stop()
	master.args = append(master.args, "--mirror", "nats://"+testkit.FreeAddr(t)+"/peer")
	master.start()

	for _, write := range [][]string{
		{"incr", "counter", "2"}, {"del", "gone"}, {"hdel", "h", "b"}, {"zincr", "z", "high", "3"}, {"qpop", "q"},
		{"qpush_front", "q", "front"},
		{"qset", "q", "1", "B"},
		{"set", "mortal", "soon"},
		{"expire", "mortal", "2000000000"},
	} {
		master.do(write...)
	}

	// Record the feed's log, one COPY request with its answer, and a heartbeat.
	sample := frozenFeed{Position: master.awaitAllPublished().Position}
	stream, err := openJetStream(t, "nats://"+master.natsAddr).Stream(t.Context(), transport.StreamName("main"))
	mustSucceed(t, err)
	for seq := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(t.Context(), seq+1)
		mustSucceed(t, err)
		sample.Log = append(sample.Log, msg.Data)
	}

	nc, err := nats.Connect(master.natsAddr)
	mustSucceed(t, err)
	defer nc.Close()
	sample.Request = chunk.Request{Sink: "sample", Budget: 1 << 20, Digests: new(chunk.DigestBuilder).Digests()}.Marshal()
	answer, err := nc.Request("ssdbjet._.main.copy", sample.Request, time.Minute)
	mustSucceed(t, err)
	heartbeat, err := nc.Request("ssdbjet._.main.ask", wire.Marshal(wire.HeartbeatRequest{}), time.Minute)
	mustSucceed(t, err)
	sample.Chunk = answer.Data
	sample.Beat = heartbeat.Data
	master.stop()

	mustSucceed(t, os.Remove(filepath.Join(master.dir, "store", "LOG")))
	file, err := os.Create(filepath.Join(*freeze, "data.zip"))
	mustSucceed(t, err)
	archive := zip.NewWriter(file)
	mustSucceed(t, errors.Join(archive.AddFS(os.DirFS(master.dir)), archive.Close(), file.Close()))
	text, err := json.MarshalIndent(sample, "", " ")
	mustSucceed(t, errors.Join(err, os.WriteFile(filepath.Join(*freeze, "feed.json"), text, 0o644)))
}

func readFrozenFeed(t *testing.T) (sample frozenFeed) {
	text, err := os.ReadFile("testdata/format1/feed.json")
	if err := errors.Join(err, json.Unmarshal(text, &sample)); err != nil {
		t.Fatal(err)
	}
	return sample
}

func TestFrozenFolderOpensWithAllItsData(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader("testdata/format1/data.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()

	master := newNode(t)
	if err := os.CopyFS(master.dir, archive); err != nil {
		t.Fatal(err)
	}

	master.start()
	if diff := master.contents().Diff(frozenContents); diff != "" {
		t.Error(diff)
	}

	ttl, _ := strconv.Atoi(master.do("ttl", "mortal"))
	s := master.status()
	if s.Position.Seq != readFrozenFeed(t).Position.Seq || !s.Mirrored || s.Outbox.Oldest.Seq != 0 || ttl < 1e9 {
		t.Errorf("a key has %d s left, and the status is %+v", ttl, s)
	}
	master.want("13", "incr", "counter")

	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitFollowing(sink.Sync, "")
	replica.mustEqual(master)
}

// The log messages alone, and the COPY chunk alone, must each produce the rows of the frozen folder.
func TestFrozenMessagesAreRead(t *testing.T) {
	t.Parallel()
	sample := readFrozenFeed(t)
	var fromLog binlog.Batch
	var unpacker wire.Unpacker

	for _, msg := range sample.Log {
		run, _, err := unpacker.Add(msg)
		if err != nil {
			t.Fatal(err)
		}
		fromLog.Commits = append(fromLog.Commits, run.Commits...)
	}

	c, _, chunkErr := new(chunk.Receiver).Add(sample.Chunk)
	request, requestErr := chunk.ParseRequest(sample.Request)
	heartbeat, heartbeatErr := wire.Unmarshal[wire.Heartbeat](sample.Beat)
	err := errors.Join(chunkErr, requestErr, heartbeatErr)
	atPosition := c.Position == sample.Position && heartbeat.Acked == sample.Position
	emptyDigests := reflect.DeepEqual(request.Digests, new(chunk.DigestBuilder).Digests())
	if err != nil || !atPosition || len(c.History) != 2 || !emptyDigests {
		t.Fatalf("read %+v, %+v, %+v: %v", c.SnapshotInfo, request, heartbeat, err)
	}

	for name, b := range map[string]binlog.Batch{"log": fromLog, "chunk": {Reset: true, Spans: c.Spans}} {
		store, err := engine.Open(t.TempDir(), engine.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()

		b.Checkpoint = binlog.Checkpoint{Position: sample.Position, Mirrored: true}
		if err := store.Apply(b); err != nil {
			t.Fatal(err)
		}

		got := testkit.EngineContents(t, store)
		deadline := got.Deadlines["mortal"]
		delete(got.Deadlines, "mortal")
		if got.Diff(frozenContents) != "" || time.UnixMilli(deadline).Year() != 2090 {
			t.Errorf("from the %s, a deadline is %d and %s", name, deadline, got.Diff(frozenContents))
		}
	}
}
