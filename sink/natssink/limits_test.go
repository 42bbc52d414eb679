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

// leafRig returns a rig on a hub whose targets connect through a leaf node.
func leafRig(t *testing.T) rig {
	link := testkit.FreeAddr(t)
	hub := startServer(t, fmt.Sprintf("server_name: hub\njetstream {domain: hub}\nleafnodes {listen: %q}", link))
	leaf := startServer(t, fmt.Sprintf("server_name: leaf\njetstream {domain: leaf}\nleafnodes {remotes: [{url: \"nats://%s\"}]}", link))
	across := must(jetstream.NewWithDomain(rigAt(t, leaf.ClientURL()).js.Conn(), "hub"))
	r := rigAt(t, hub.ClientURL())
	r.makeStream(jetstream.StreamConfig{})
	testkit.Eventually(t, func() string {
		_, err := across.AccountInfo(t.Context())
		return testkit.Unless(err == nil && leaf.GlobalAccount().SubscriptionInterest("shop.main.x"), "the leaf link is not up: %v", err)
	})
	r.url = leaf.ClientURL() + "/shop.main?domain=hub"
	return r
}

func TestLastEventCanBeReadBackOverALeafLink(t *testing.T) {
	t.Parallel()
	r := leafRig(t)
	target, _ := r.resume()
	last := r.apply(target, eventtest.CopyBatch())
	// The sizes lie on both sides of what fits a message as base64.
	for _, size := range []int{780_000, 784_000, 786_000, 900_000} {
		last = r.apply(target, eventtest.CommitBatch(last, kv("k", strings.Repeat("v", size))))
		across := must(target.conn.JS.Stream(t.Context(), streamName))
		if _, err := across.GetMsg(t.Context(), r.lastSeq()); err != nil {
			t.Fatalf("a value of %d bytes cannot be read back: %v", size, err)
		}
	}
	if _, at := r.resume(); at.Position != last.Checkpoint.Position {
		t.Errorf("the checkpoint is %+v", at)
	}
}

func TestLargeLastEventOfRelease1ResumesOverALeafLink(t *testing.T) {
	t.Parallel()
	r := leafRig(t)
	left := eventtest.CommitBatch(eventtest.CopyBatch(), kv("k", "1"))
	must(r.js.PublishMsg(t.Context(), &nats.Msg{
		Subject: "shop.main.kv.set",
		Header:  nats.Header{checkpointHeader: {resumePoint{Checkpoint: left.Checkpoint}.String()}},
		Data:    []byte(strings.Repeat("v", 900_000)),
	}))
	target := r.target()
	at, err := target.Checkpoint(t.Context())
	if err != nil || at.Position != left.Checkpoint.Position {
		t.Fatalf("the checkpoint is %+v: %v", at, err)
	}
	r.apply(target, eventtest.CommitBatch(left, kv("k", "2")))
}

// accountRig returns a rig whose account has the given JetStream limits.
func accountRig(t *testing.T, limits string) rig {
	config := fmt.Sprintf("accounts {APP {jetstream {%s}, users: [{user: app, password: app}]}}\nno_auth_user: app", limits)
	return rigAt(t, startServer(t, config).ClientURL())
}

// overflow publishes 12 MB of events.
func (r rig) overflow(target *Target) error {
	return target.Apply(r.Context(), eventtest.CopyBatch(numberedRows(120, 100_000)...))
}

func TestDefaultRetentionFitsTheQuota(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) rig{
		"of the account": func(t *testing.T) rig { return accountRig(t, "max_file: 8MB") },
		"of one stream":  func(t *testing.T) rig { return accountRig(t, "max_file: 10GB, disk_max_stream_bytes: 8MB") },
		"of the server":  func(t *testing.T) rig { return rigAt(t, startServer(t, "jetstream {max_file: 8MB}").ClientURL()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			target := r.target()
			if _, err := target.Checkpoint(t.Context()); err != nil {
				t.Fatal(err)
			}
			if err := r.overflow(target); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestChosenRetentionThatDoesNotFitNamesTheFlag(t *testing.T) {
	t.Parallel()
	account := accountRig(t, "max_file: 8MB")
	server := rigAt(t, startServer(t, "jetstream {max_file: 4MB}").ClientURL())
	for _, r := range []rig{account, server} {
		r.retention = 8 << 20
		_, err := r.target().Checkpoint(t.Context())
		wantError(t, err, "--retention")
	}
}

func TestExistingStreamThatFillsTheQuota(t *testing.T) {
	t.Parallel()
	ours := accountRig(t, "max_file: 8MB")
	ours.makeStream(jetstream.StreamConfig{Description: "Events of the ssdbjet feed main", MaxBytes: 8 << 20})
	ours.retention = 8 << 20
	target, _ := ours.resume()
	if err := ours.overflow(target); err != nil {
		t.Errorf("a stream that a sink made stops: %v", err)
	}

	theirs := accountRig(t, "max_file: 8MB")
	theirs.makeStream(jetstream.StreamConfig{MaxBytes: 8 << 20})
	target, _ = theirs.resume()
	wantError(t, theirs.overflow(target), "max_bytes")
	if at := must(target.Checkpoint(t.Context())); at.Position.Epoch == 0 {
		t.Errorf("a full account cost the checkpoint: %+v", at)
	}
}

func TestLargeValueWhereStreamsMustHaveALimit(t *testing.T) {
	t.Parallel()
	r := accountRig(t, "max_file: 16MB, max_bytes_required: true")
	r.retention = 4 << 20
	target, _ := r.resume()
	large := strings.Repeat("v", 2<<20)
	last := r.apply(target, eventtest.CopyBatch(kv("k", large)))
	if got := r.events(0)[1]; *got.Value != large {
		t.Errorf("the value has %d bytes", len(*got.Value))
	}
	err := target.Apply(t.Context(), eventtest.CommitBatch(last, kv("k", strings.Repeat(large, 7))))
	wantError(t, err, "give the object store "+streamName+" more room")
}
