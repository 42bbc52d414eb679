package natssink

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// waysToSend are the settings of a stream on NATS 2.14, on 2.12, and before that.
var waysToSend = map[string]jetstream.StreamConfig{
	"fast batches":   {AllowBatchPublish: true},
	"atomic batches": {AllowAtomicPublish: true},
	"one at a time":  {},
}

// resumeUnchanged returns a target that leaves the stream's settings as they are.
func (r rig) resumeUnchanged() *Target {
	target := r.target()
	target.updateRefused = true
	must(target.Checkpoint(r.Context()))
	return target
}

func TestEveryWayToSendFencesASecondSink(t *testing.T) {
	t.Parallel()
	for name, config := range waysToSend {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.makeStream(config)
			one := r.resumeUnchanged()
			late := r.resumeUnchanged()
			r.apply(one, eventtest.CopyBatch(kv("deleted", "1")))
			wantError(t, late.Apply(t.Context(), eventtest.CopyBatch(numberedRows(40, 1)...)), "one sink")
			if got := fmt.Sprint(r.events(0)); got != "[reset set deleted=1 synced]" {
				t.Errorf("the stream holds %s", got)
			}
		})
	}
}

func TestEveryWayToSendStopsAtARefusedEvent(t *testing.T) {
	t.Parallel()
	for name, config := range waysToSend {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			// This stream has room for the small event behind the large one.
			config.MaxBytes = 20_000
			config.Discard = jetstream.DiscardNew
			r.makeStream(config)
			target := r.resumeUnchanged()
			rows := append(numberedRows(2, 12_000), kv("small", "1"))
			wantError(t, target.Apply(t.Context(), eventtest.CopyBatch(rows...)), "raise the stream's limits")
			if at := must(target.Checkpoint(t.Context())); r.lastSeq() != 2 || at.Cursor.Compare(rows[0].Key) != 0 {
				t.Errorf("the stream ends at message %d, with the cursor %v", r.lastSeq(), at.Cursor)
			}
		})
	}
}

// A sink's link may stall in the middle of a window, and deliver the rest after
// another sink has taken over.
func TestRestOfAStalledWindowIsNotStored(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stalled, _ := r.resume()
	copied := eventtest.CopyBatch(numberedRows(8, 1)...)

	// The window is caught on a subject that no stream takes, and sent on from there.
	conn := r.js.Conn()
	caught := must(conn.SubscribeSync("held.>"))
	if err := conn.Flush(); err != nil {
		t.Fatal(err)
	}
	stalled.prefix = "held"
	done := make(chan error, 1)
	go func() { done <- stalled.Apply(t.Context(), copied) }()
	deliver := func(count int) {
		for range count {
			msg := must(caught.NextMsgWithContext(t.Context()))
			msg.Subject = "shop.main" + strings.TrimPrefix(msg.Subject, "held")
			if err := conn.PublishMsg(msg); err != nil {
				t.Fatal(err)
			}
		}
	}
	deliver(3)
	testkit.Eventually(t, func() string { return testkit.Unless(r.lastSeq() == 3, "the first messages are not stored") })
	successor, _ := r.resume()
	r.apply(successor, eventtest.CopyBatch())
	deliver(7)
	wantError(t, <-done, "one sink")
	if got := fmt.Sprint(r.events(3)); got != "[reset synced]" {
		t.Errorf("behind the first three messages, the stream holds %s", got)
	}
}

func TestServerThatTakesOnlySmallAtomicBatches(t *testing.T) {
	t.Parallel()
	r := rigAt(t, startServer(t, "jetstream {limits {batch {max_msgs: 50}}}").ClientURL())
	r.makeStream(waysToSend["atomic batches"])
	r.apply(r.resumeUnchanged(), eventtest.CopyBatch(numberedRows(300, 1)...))
	if rows := eventtest.Fold(r.events(0)); len(rows) != 300 || r.lastSeq() != 302 {
		t.Errorf("%d messages hold %d rows", r.lastSeq(), len(rows))
	}
}
