package natssink

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

const streamName = "EVENTS_shop_main"

type rig struct {
	*testing.T
	url string
	js  jetstream.JetStream
	// log holds what the rig's targets have logged.
	log       *logBuffer
	retention int64
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// logBuffer collects the lines of a logger.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

// testServer is a NATS server that a test can stop and start again.
type testServer struct {
	*server.Server
	options *server.Options
}

// startServer starts a NATS server on loopback, from the text of its configuration.
func startServer(t testing.TB, config string) *testServer {
	options := &server.Options{}
	if err := options.ProcessConfigString(fmt.Sprintf("listen: %q\n%s", testkit.FreeAddr(t), config)); err != nil {
		t.Fatal(err)
	}
	options.JetStream = true
	options.NoSigs = true
	options.StoreDir = t.TempDir()
	s := &testServer{options: options}
	s.start(t)
	t.Cleanup(s.stop)
	return s
}

func (s *testServer) start(t testing.TB) {
	s.Server = must(server.NewServer(s.options.Clone()))
	s.Start()
	if !s.ReadyForConnections(testkit.WaitTimeout) {
		t.Fatal("the NATS server did not start")
	}
}

func (s *testServer) stop() {
	s.Shutdown()
	s.WaitForShutdown()
}

func newRig(t *testing.T) rig { return rigAt(t, startServer(t, "").ClientURL()) }

func rigAt(t *testing.T, url string) rig {
	nc := must(nats.Connect(url))
	t.Cleanup(nc.Close)
	return rig{T: t, url: url + "/shop.main", js: must(jetstream.New(nc)), log: &logBuffer{}}
}

func (r rig) target() *Target {
	target := must(New(Config{URL: r.url, Feed: "main", Retention: r.retention, Logger: r.log.logger()}))
	r.Cleanup(func() { target.Close() })
	return target
}

// makeStream makes the events stream as an operator would.
func (r rig) makeStream(config jetstream.StreamConfig) jetstream.Stream {
	config.Name = streamName
	config.Subjects = []string{"shop.main.>"}
	return must(r.js.CreateOrUpdateStream(r.Context(), config))
}

// numberedRows returns plain keys in key order, each with a value of the given size.
func numberedRows(count, size int) []binlog.Row {
	rows := make([]binlog.Row, count)
	for i := range rows {
		rows[i] = kv(fmt.Sprintf("k%07d", i), strings.Repeat("v", size))
	}
	return rows
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func (r rig) resume() (*Target, binlog.Checkpoint) {
	target := r.target()
	return target, must(target.Checkpoint(r.Context()))
}

func (r rig) apply(target *Target, b binlog.Batch) binlog.Batch {
	r.Helper()
	if err := target.Apply(r.Context(), b); err != nil {
		r.Fatal(err)
	}
	return b
}

// events reads the stream from a message on, and fetches large values.
func (r rig) events(after int) (events []eventtest.Event) {
	stream := must(r.js.Stream(r.Context(), streamName))
	for seq := uint64(after) + 1; seq <= stream.CachedInfo().State.LastSeq; seq++ {
		msg := must(stream.GetMsg(r.Context(), seq))
		e := eventtest.ParseEvents(r, msg.Data)[0]
		if want := strings.Replace("shop.main."+e.Type+"."+e.Op, "..", ".feed.", 1); msg.Subject != want || msg.Header.Get(jetstream.MsgIDHeader) == "" {
			r.Fatalf("%v came on %s with the headers %v", e, msg.Subject, msg.Header)
		}
		if bucket, name, ok := strings.Cut(e.ValueRef, "/"); ok {
			e.Value = new(must(must(r.js.ObjectStore(r.Context(), bucket)).GetString(r.Context(), name)))
		}
		events = append(events, e)
	}
	return events
}

// limit makes the stream refuse messages beyond a count, as if the sink had died there.
func (r rig) limit(messages int64) {
	r.makeStream(jetstream.StreamConfig{MaxMsgs: messages, Discard: jetstream.DiscardNew})
}

func kv(key, value string) binlog.Row { return eventtest.Row(binlog.KV, key, "", value) }

func TestConformance(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Store {
		r := newRig(t)
		var events []eventtest.Event
		return sinktest.Store{
			Open: func() sink.Target { return r.target() },
			Rows: func() []sinktest.Row {
				events = append(events, r.events(len(events))...)
				return eventtest.Fold(events)
			},
		}
	})
}

func TestLargeValueGoesToTheObjectStore(t *testing.T) {
	r := newRig(t)
	large := strings.Repeat("v", 1<<20)
	target, _ := r.resume()
	r.apply(target, eventtest.CopyBatch(kv("fits", large[:750<<10]), kv("large", large)))
	events := r.events(0)
	if events[1].ValueRef != "" || !strings.HasPrefix(events[2].ValueRef, streamName+"/") || *events[2].Value != large {
		t.Errorf("the references are %q and %q, and the value has %d bytes", events[1].ValueRef, events[2].ValueRef, len(*events[2].Value))
	}
}

func TestCutWithinCopyGoesOnAtTheLastRow(t *testing.T) {
	r := newRig(t)
	r.limit(3)
	target, _ := r.resume()
	if err := target.Apply(t.Context(), eventtest.CopyBatch(kv("a", "1"), kv("b", "2"), kv("c", "3"), kv("d", "4"))); err == nil {
		t.Fatal("a full stream took the batch")
	}
	at := must(target.Checkpoint(t.Context()))
	if at.Cursor.Compare(kv("b", "").Key) != 0 {
		t.Fatalf("the cursor is %v", at.Cursor)
	}
	rest := eventtest.CopyBatch(kv("c", "3"), kv("d", "4"))
	rest.Reset = false
	if err := target.Apply(t.Context(), rest); !strings.Contains(fmt.Sprint(err), "maximum messages") {
		t.Errorf("the second try does not name the cause: %v", err)
	}
}

func TestCutWithinCommit(t *testing.T) {
	for _, lost := range []bool{false, true} {
		r := newRig(t)
		r.limit(4)
		target, _ := r.resume()
		first := r.apply(target, eventtest.CopyBatch())
		commit := eventtest.CommitBatch(first, kv("k", "1"), kv("k", "2"), kv("k", "3"), kv("k", "4"))
		if err := target.Apply(t.Context(), commit); err == nil {
			t.Fatal("a full stream took the batch")
		}
		r.limit(-1)
		target, at := r.resume()
		if at.Position != first.Checkpoint.Position || !at.Complete() {
			t.Fatalf("the checkpoint is %+v", at)
		}
		want := "[reset synced set k=1 set k=2 set k=3 set k=4]"
		if lost {
			commit = eventtest.CommitBatch(first)
			commit.Commits[0].End.Epoch = 2
			commit.Checkpoint.Position.Epoch = 2
			if err := target.Apply(t.Context(), commit); err == nil || must(target.Checkpoint(t.Context())).Position != (binlog.Position{}) {
				t.Fatalf("a feed that lost the commit was followed: %v", err)
			}
			commit = eventtest.CopyBatch()
			want = "[reset synced set k=1 set k=2 reset synced]"
		}
		r.apply(target, commit)
		if fmt.Sprint(r.events(0)) != want {
			t.Errorf("the stream holds %v, want %s", r.events(0), want)
		}
	}
}

func TestWindowNeverGoesOnBehindAnotherSinksMessage(t *testing.T) {
	r := newRig(t)
	one, _ := r.resume()
	other, _ := r.resume()
	r.apply(one, eventtest.CopyBatch(kv("deleted", "1")))
	later := eventtest.CopyBatch(kv("a", "1"), kv("b", "2"), kv("c", "3"))
	later.Checkpoint.Position.Seq = 4
	err := other.Apply(t.Context(), later)
	if got := fmt.Sprint(r.events(0)); err == nil || got != "[reset set deleted=1 synced]" {
		t.Errorf("the second sink got %v, and the stream holds %s", err, got)
	}
}

func TestStreamThatIsNotAsItWasLeft(t *testing.T) {
	r := newRig(t)
	target, _ := r.resume()
	first := r.apply(target, eventtest.CopyBatch(kv("k", "1")))
	if err := target.Probe(t.Context()); err != nil {
		t.Fatal(err)
	}
	must(r.js.Publish(t.Context(), "shop.main.other", []byte("hello")))
	if target.Probe(t.Context()) == nil || target.Apply(t.Context(), eventtest.CommitBatch(first, kv("k", "2"))) == nil {
		t.Error("another publisher went unnoticed")
	}
	if _, err := target.Checkpoint(t.Context()); !strings.Contains(fmt.Sprint(err), "other publishers") {
		t.Errorf("behind a foreign message: %v", err)
	}
	if err := r.js.DeleteStream(t.Context(), streamName); err != nil || target.Probe(t.Context()) == nil {
		t.Errorf("a deleted stream went unnoticed: %v", err)
	}
	if at := must(target.Checkpoint(t.Context())); at.Dataset != 0 {
		t.Errorf("a new stream has the checkpoint %+v", at)
	}
	r.url = strings.TrimSuffix(r.url, ".main")
	if _, err := r.target().Checkpoint(t.Context()); !strings.Contains(fmt.Sprint(err), "another prefix") {
		t.Errorf("a prefix that overlaps a stream gave %v", err)
	}
}
