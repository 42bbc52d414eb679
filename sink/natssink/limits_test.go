package natssink

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// newLeafEnv returns a testEnv whose stream is on a hub server, and whose targets connect
// to a leaf node of that hub.
func newLeafEnv(t *testing.T) testEnv {
	hubAddr := testkit.FreeAddr(t)
	hub := startServer(t, fmt.Sprintf("server_name: hub\njetstream {domain: hub}\nleafnodes {listen: %q}", hubAddr))
	leaf := startServer(t, fmt.Sprintf(
		"server_name: leaf\njetstream {domain: leaf}\nleafnodes {remotes: [{url: \"nats://%s\"}]}", hubAddr))
	throughLeaf := must(jetstream.NewWithDomain(newTestEnvAt(t, leaf.ClientURL()).js.Conn(), "hub"))
	env := newTestEnvAt(t, hub.ClientURL())
	env.makeStream(jetstream.StreamConfig{})
	testkit.Eventually(t, func() string {
		_, err := throughLeaf.AccountInfo(t.Context())
		seesStream := leaf.GlobalAccount().SubscriptionInterest("shop.main.x")
		return testkit.Unless(err == nil && seesStream, "the leaf node connection is not up: %v", err)
	})
	env.url = leaf.ClientURL() + "/shop.main?domain=hub"
	return env
}

func TestLastEventCanBeReadBackOverALeafNodeConnection(t *testing.T) {
	t.Parallel()
	env := newLeafEnv(t)
	target, _ := env.openTarget()
	last := env.apply(target, eventtest.CopyBatch())
	// The sizes lie on both sides of what fits a message as base64.
	for _, size := range []int{780_000, 784_000, 786_000, 900_000} {
		last = env.apply(target, eventtest.CommitBatch(last, kv("k", strings.Repeat("v", size))))
		throughLeaf := must(target.conn.JS.Stream(t.Context(), streamName))
		if _, err := throughLeaf.GetMsg(t.Context(), env.lastSeq()); err != nil {
			t.Fatalf("a value of %d bytes cannot be read back: %v", size, err)
		}
	}
	if _, checkpoint := env.openTarget(); checkpoint.Position != last.Checkpoint.Position {
		t.Errorf("the checkpoint is %+v", checkpoint)
	}
}

func TestLargeLastEventOfRelease1ResumesOverALeafNodeConnection(t *testing.T) {
	t.Parallel()
	env := newLeafEnv(t)
	lastBatch := eventtest.CommitBatch(eventtest.CopyBatch(), kv("k", "1"))
	must(env.js.PublishMsg(t.Context(), &nats.Msg{
		Subject: "shop.main.kv.set",
		Header:  nats.Header{checkpointHeader: {resumePoint{Checkpoint: lastBatch.Checkpoint}.String()}},
		Data:    []byte(strings.Repeat("v", 900_000)),
	}))
	target := env.newTarget()
	checkpoint, err := target.Checkpoint(t.Context())
	if err != nil || checkpoint.Position != lastBatch.Checkpoint.Position {
		t.Fatalf("the checkpoint is %+v: %v", checkpoint, err)
	}
	env.apply(target, eventtest.CommitBatch(lastBatch, kv("k", "2")))
}

// newAccountEnv returns a testEnv whose account has the given JetStream limits.
func newAccountEnv(t *testing.T, limits string) testEnv {
	config := fmt.Sprintf(
		"accounts {APP {jetstream {%s}, users: [{user: app, password: app}]}}\nno_auth_user: app", limits)
	return newTestEnvAt(t, startServer(t, config).ClientURL())
}

// publish12MB publishes more events than the quotas in these tests have room for.
func (env testEnv) publish12MB(target *Target) error {
	return target.Apply(env.Context(), eventtest.CopyBatch(numberedRows(120, 100_000)...))
}

func TestDefaultRetentionFitsTheQuota(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) testEnv{
		"of the account": func(t *testing.T) testEnv { return newAccountEnv(t, "max_file: 8MB") },
		"of one stream":  func(t *testing.T) testEnv { return newAccountEnv(t, "max_file: 10GB, disk_max_stream_bytes: 8MB") },
		"of the server": func(t *testing.T) testEnv {
			return newTestEnvAt(t, startServer(t, "jetstream {max_file: 8MB}").ClientURL())
		},
	} {
		t.Run(name, func(t *testing.T) {
			env := start(t)
			target := env.newTarget()
			if _, err := target.Checkpoint(t.Context()); err != nil {
				t.Fatal(err)
			}
			if err := env.publish12MB(target); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestChosenRetentionThatDoesNotFitNamesTheFlag(t *testing.T) {
	t.Parallel()
	account := newAccountEnv(t, "max_file: 8MB")
	server := newTestEnvAt(t, startServer(t, "jetstream {max_file: 4MB}").ClientURL())
	for _, env := range []testEnv{account, server} {
		env.retention = 8 << 20
		_, err := env.newTarget().Checkpoint(t.Context())
		wantError(t, err, "--retention")
	}
}

func TestExistingStreamThatFillsTheQuota(t *testing.T) {
	t.Parallel()
	bySink := newAccountEnv(t, "max_file: 8MB")
	bySink.makeStream(jetstream.StreamConfig{Description: "Events of the ssdbjet feed main", MaxBytes: 8 << 20})
	bySink.retention = 8 << 20
	target, _ := bySink.openTarget()
	if err := bySink.publish12MB(target); err != nil {
		t.Errorf("a stream that a sink made stops: %v", err)
	}

	byOperator := newAccountEnv(t, "max_file: 8MB")
	byOperator.makeStream(jetstream.StreamConfig{MaxBytes: 8 << 20})
	target, _ = byOperator.openTarget()
	wantError(t, byOperator.publish12MB(target), "max_bytes")
	if checkpoint := must(target.Checkpoint(t.Context())); checkpoint.Position.Epoch == 0 {
		t.Errorf("a full account cost the checkpoint: %+v", checkpoint)
	}
}

func TestLargeValueWhereStreamsMustHaveALimit(t *testing.T) {
	t.Parallel()
	env := newAccountEnv(t, "max_file: 16MB, max_bytes_required: true")
	env.retention = 4 << 20
	target, _ := env.openTarget()
	large := strings.Repeat("v", 2<<20)
	last := env.apply(target, eventtest.CopyBatch(kv("k", large)))
	if got := env.eventsAfter(0)[1]; *got.Value != large {
		t.Errorf("the value has %d bytes", len(*got.Value))
	}
	err := target.Apply(t.Context(), eventtest.CommitBatch(last, kv("k", strings.Repeat(large, 7))))
	wantError(t, err, "give the object store "+streamName+" more room")
}
