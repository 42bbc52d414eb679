package natssink

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// sendModes are the settings of a stream on NATS 2.14, on 2.12, and before that.
var sendModes = map[string]jetstream.StreamConfig{
	"fast batches":   {AllowBatchPublish: true},
	"atomic batches": {AllowAtomicPublish: true},
	"one at a time":  {},
}

// openTargetWithoutUpdate returns a target that leaves the stream's settings as they are.
func (env testEnv) openTargetWithoutUpdate() *Target {
	target := env.newTarget()
	target.updateRefused = true
	must(target.Checkpoint(env.Context()))
	return target
}

func TestEverySendModeFencesASecondSink(t *testing.T) {
	t.Parallel()
	for name, config := range sendModes {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			env.makeStream(config)
			one := env.openTargetWithoutUpdate()
			late := env.openTargetWithoutUpdate()
			env.apply(one, eventtest.CopyBatch(kv("deleted", "1")))
			wantError(t, late.Apply(t.Context(), eventtest.CopyBatch(numberedRows(40, 1)...)), "one sink")
			if got := fmt.Sprint(env.eventsAfter(0)); got != "[reset set deleted=1 synced]" {
				t.Errorf("the stream holds %s", got)
			}
		})
	}
}

func TestEverySendModeStopsAtARefusedEvent(t *testing.T) {
	t.Parallel()
	for name, config := range sendModes {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			// This stream has room for the small event after the large one.
			config.MaxBytes = 20_000
			config.Discard = jetstream.DiscardNew
			env.makeStream(config)
			target := env.openTargetWithoutUpdate()
			rows := append(numberedRows(2, 12_000), kv("small", "1"))
			wantError(t, target.Apply(t.Context(), eventtest.CopyBatch(rows...)), "raise the stream's limits")
			checkpoint := must(target.Checkpoint(t.Context()))
			if env.lastSeq() != 2 || checkpoint.Cursor.Compare(rows[0].Key) != 0 {
				t.Errorf("the stream ends at message %d, with the cursor %v", env.lastSeq(), checkpoint.Cursor)
			}
		})
	}
}

// A sink's connection may stall in the middle of a window, and deliver the rest after
// another sink has taken over.
func TestRestOfAStalledWindowIsNotStored(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	stalled, _ := env.openTarget()
	copied := eventtest.CopyBatch(numberedRows(8, 1)...)

	// The stalled target publishes to a subject that no stream takes. The test receives
	// its messages there, and forwards them to the stream when it chooses.
	conn := env.js.Conn()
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
	testkit.Eventually(t, func() string { return testkit.Unless(env.lastSeq() == 3, "the first messages are not stored") })
	successor, _ := env.openTarget()
	env.apply(successor, eventtest.CopyBatch())
	deliver(7)
	wantError(t, <-done, "one sink")
	if got := fmt.Sprint(env.eventsAfter(3)); got != "[reset synced]" {
		t.Errorf("after the first three messages, the stream holds %s", got)
	}
}

func TestServerThatTakesOnlySmallAtomicBatches(t *testing.T) {
	t.Parallel()
	env := newTestEnvAt(t, startServer(t, "jetstream {limits {batch {max_msgs: 50}}}").ClientURL())
	env.makeStream(sendModes["atomic batches"])
	env.apply(env.openTargetWithoutUpdate(), eventtest.CopyBatch(numberedRows(300, 1)...))
	if rows := eventtest.Replay(env.eventsAfter(0)); len(rows) != 300 || env.lastSeq() != 302 {
		t.Errorf("%d messages hold %d rows", env.lastSeq(), len(rows))
	}
}
