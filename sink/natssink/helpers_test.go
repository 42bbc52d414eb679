package natssink

import (
	"cmp"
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
)

const streamName = "EVENTS_shop_main"

// testEnv is a NATS server as a test sees it. It creates targets for the prefix
// shop.main, and reads back the events that they publish.
type testEnv struct {
	*testing.T
	url string
	js  jetstream.JetStream
	// log holds what the targets have logged.
	log *logBuffer
	// retention is the Config.Retention of new targets.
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

func newTestEnv(t *testing.T) testEnv { return newTestEnvAt(t, startServer(t, "").ClientURL()) }

func newTestEnvAt(t *testing.T, url string) testEnv {
	nc := must(nats.Connect(url))
	t.Cleanup(nc.Close)
	return testEnv{T: t, url: url + "/shop.main", js: must(jetstream.New(nc)), log: &logBuffer{}}
}

func (env testEnv) newTarget() *Target {
	target := must(New(Config{URL: env.url, Feed: "main", Retention: env.retention, Logger: env.log.logger()}))
	env.Cleanup(func() { target.Close() })
	return target
}

// makeStream makes the events stream as an operator would.
func (env testEnv) makeStream(config jetstream.StreamConfig) jetstream.Stream {
	config.Name = streamName
	config.Subjects = []string{"shop.main.>"}
	return must(env.js.CreateOrUpdateStream(env.Context(), config))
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

// openTarget returns a new target that is ready for Apply, and the checkpoint that it found.
func (env testEnv) openTarget() (*Target, binlog.Checkpoint) {
	target := env.newTarget()
	return target, must(target.Checkpoint(env.Context()))
}

// apply fails the test unless the target takes the batch. It returns the batch.
func (env testEnv) apply(target *Target, b binlog.Batch) binlog.Batch {
	env.Helper()
	if err := target.Apply(env.Context(), b); err != nil {
		env.Fatal(err)
	}
	return b
}

// eventsAfter returns the events that follow message number after, with their large values
// fetched. It also checks each message's subject and id.
func (env testEnv) eventsAfter(after int) (events []eventtest.Event) {
	stream := must(env.js.Stream(env.Context(), streamName))
	for seq := uint64(after) + 1; seq <= stream.CachedInfo().State.LastSeq; seq++ {
		msg := must(stream.GetMsg(env.Context(), seq))
		e := eventtest.ParseEvents(env, msg.Data)[0]
		wantSubject := "shop.main." + cmp.Or(e.Type, "feed") + "." + e.Op
		if msg.Subject != wantSubject || msg.Header.Get(jetstream.MsgIDHeader) == "" {
			env.Fatalf("%v came on %s with the headers %v", e, msg.Subject, msg.Header)
		}
		if bucket, name, ok := strings.Cut(e.ValueRef, "/"); ok {
			objects := must(env.js.ObjectStore(env.Context(), bucket))
			e.Value = new(must(objects.GetString(env.Context(), name)))
		}
		events = append(events, e)
	}
	return events
}

// limitMessages makes the stream refuse messages beyond a count. The stream then looks as
// if the sink had crashed at that point.
func (env testEnv) limitMessages(messages int64) {
	env.makeStream(jetstream.StreamConfig{MaxMsgs: messages, Discard: jetstream.DiscardNew})
}

func kv(key, value string) binlog.Row { return eventtest.Row(binlog.KV, key, "", value) }

// lastSeq returns the number of the stream's last message.
func (env testEnv) lastSeq() uint64 {
	return must(env.js.Stream(env.Context(), streamName)).CachedInfo().State.LastSeq
}
