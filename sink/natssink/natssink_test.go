package natssink

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/broker"
	"github.com/ssdbjet/ssdbjet/internal/eventtest"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

const streamName = "EVENTS_shop_main"

type rig struct {
	*testing.T
	url string
	js  jetstream.JetStream
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newRig(t *testing.T) rig {
	b := must(broker.Start(broker.Options{Dir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(b.Close)
	nc := must(nats.Connect(b.URL()))
	t.Cleanup(nc.Close)
	return rig{t, b.URL() + "/shop.main", must(jetstream.New(nc))}
}

func (r rig) target() *Target {
	target := must(New(Config{URL: r.url, Feed: "main"}))
	r.Cleanup(func() { target.Close() })
	return target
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
	must(r.js.CreateOrUpdateStream(r.Context(), jetstream.StreamConfig{
		Name: streamName, Subjects: []string{"shop.main.>"}, MaxMsgs: messages, Discard: jetstream.DiscardNew,
	}))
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
	r, large := newRig(t), strings.Repeat("v", 1<<20)
	target, _ := r.resume()
	r.apply(target, eventtest.CopyBatch(kv("fits", large[:1<<20-1000]), kv("large", large)))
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
			commit.Commits[0].End.Epoch, commit.Checkpoint.Position.Epoch = 2, 2
			if err := target.Apply(t.Context(), commit); err == nil || must(target.Checkpoint(t.Context())).Position != (binlog.Position{}) {
				t.Fatalf("a feed that lost the commit was followed: %v", err)
			}
			commit, want = eventtest.CopyBatch(), "[reset synced set k=1 set k=2 reset synced]"
		}
		if r.apply(target, commit); fmt.Sprint(r.events(0)) != want {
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
