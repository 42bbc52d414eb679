package natssink

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

func TestConformance(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Store {
		env := newTestEnv(t)
		var events []eventtest.Event
		return sinktest.Store{
			Open: func() sink.Target { return env.newTarget() },
			Rows: func() []sinktest.Row {
				events = append(events, env.eventsAfter(len(events))...)
				return eventtest.Replay(events)
			},
		}
	})
}

func TestLargeValueGoesToTheObjectStore(t *testing.T) {
	env := newTestEnv(t)
	large := strings.Repeat("v", 1<<20)
	target, _ := env.openTarget()
	env.apply(target, eventtest.CopyBatch(kv("fits", large[:750<<10]), kv("large", large)))
	events := env.eventsAfter(0)
	if events[1].ValueRef != "" || !strings.HasPrefix(events[2].ValueRef, streamName+"/") || *events[2].Value != large {
		t.Errorf("the references are %q and %q, and the value has %d bytes",
			events[1].ValueRef, events[2].ValueRef, len(*events[2].Value))
	}
}

func TestInterruptedCopyResumesAtTheLastRow(t *testing.T) {
	env := newTestEnv(t)
	env.limitMessages(3)
	target, _ := env.openTarget()
	all := eventtest.CopyBatch(kv("a", "1"), kv("b", "2"), kv("c", "3"), kv("d", "4"))
	if err := target.Apply(t.Context(), all); err == nil {
		t.Fatal("a full stream took the batch")
	}
	checkpoint := must(target.Checkpoint(t.Context()))
	if checkpoint.Cursor.Compare(kv("b", "").Key) != 0 {
		t.Fatalf("the cursor is %v", checkpoint.Cursor)
	}
	rest := eventtest.CopyBatch(kv("c", "3"), kv("d", "4"))
	rest.Reset = false
	if err := target.Apply(t.Context(), rest); !strings.Contains(fmt.Sprint(err), "maximum messages") {
		t.Errorf("the second try does not name the cause: %v", err)
	}
}

// The sink is interrupted after two of a commit's four changes. If the feed still has the
// commit, the other two follow. If it has lost the commit, a new COPY must follow.
func TestInterruptedCommit(t *testing.T) {
	for _, feedLostCommit := range []bool{false, true} {
		env := newTestEnv(t)
		env.limitMessages(4)
		target, _ := env.openTarget()
		first := env.apply(target, eventtest.CopyBatch())
		commit := eventtest.CommitBatch(first, kv("k", "1"), kv("k", "2"), kv("k", "3"), kv("k", "4"))
		if err := target.Apply(t.Context(), commit); err == nil {
			t.Fatal("a full stream took the batch")
		}
		env.limitMessages(-1)
		target, checkpoint := env.openTarget()
		if checkpoint.Position != first.Checkpoint.Position || !checkpoint.Complete() {
			t.Fatalf("the checkpoint is %+v", checkpoint)
		}
		want := "[reset synced set k=1 set k=2 set k=3 set k=4]"
		if feedLostCommit {
			commit = eventtest.CommitBatch(first)
			commit.Commits[0].End.Epoch = 2
			commit.Checkpoint.Position.Epoch = 2
			err := target.Apply(t.Context(), commit)
			if err == nil || must(target.Checkpoint(t.Context())).Position != (binlog.Position{}) {
				t.Fatalf("a feed that lost the commit was followed: %v", err)
			}
			commit = eventtest.CopyBatch()
			want = "[reset synced set k=1 set k=2 reset synced]"
		}
		env.apply(target, commit)
		if fmt.Sprint(env.eventsAfter(0)) != want {
			t.Errorf("the stream holds %v, want %s", env.eventsAfter(0), want)
		}
	}
}

func TestWindowIsNeverStoredAfterAnotherSinksMessage(t *testing.T) {
	env := newTestEnv(t)
	one, _ := env.openTarget()
	other, _ := env.openTarget()
	env.apply(one, eventtest.CopyBatch(kv("deleted", "1")))
	later := eventtest.CopyBatch(kv("a", "1"), kv("b", "2"), kv("c", "3"))
	later.Checkpoint.Position.Seq = 4
	err := other.Apply(t.Context(), later)
	if got := fmt.Sprint(env.eventsAfter(0)); err == nil || got != "[reset set deleted=1 synced]" {
		t.Errorf("the second sink got %v, and the stream holds %s", err, got)
	}
}

func TestChangesToTheStreamByOthersAreNoticed(t *testing.T) {
	env := newTestEnv(t)
	target, _ := env.openTarget()
	first := env.apply(target, eventtest.CopyBatch(kv("k", "1")))
	if err := target.Probe(t.Context()); err != nil {
		t.Fatal(err)
	}

	must(env.js.Publish(t.Context(), "shop.main.other", []byte("hello")))
	if target.Probe(t.Context()) == nil || target.Apply(t.Context(), eventtest.CommitBatch(first, kv("k", "2"))) == nil {
		t.Error("another publisher went unnoticed")
	}
	if _, err := target.Checkpoint(t.Context()); !strings.Contains(fmt.Sprint(err), "other publishers") {
		t.Errorf("after a foreign message: %v", err)
	}

	if err := env.js.DeleteStream(t.Context(), streamName); err != nil || target.Probe(t.Context()) == nil {
		t.Errorf("a deleted stream went unnoticed: %v", err)
	}
	if checkpoint := must(target.Checkpoint(t.Context())); checkpoint.Dataset != 0 {
		t.Errorf("a new stream has the checkpoint %+v", checkpoint)
	}

	env.url = strings.TrimSuffix(env.url, ".main")
	if _, err := env.newTarget().Checkpoint(t.Context()); !strings.Contains(fmt.Sprint(err), "another prefix") {
		t.Errorf("a prefix that overlaps a stream gave %v", err)
	}
}
