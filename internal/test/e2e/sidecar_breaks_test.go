package e2e

import (
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// SSDB takes a write with its binlog turned off, while the sidecar is down. Neither the sidecar nor its
// replica may report SYNC until a resync has fetched that write.
func TestNothingBehindASidecarSaysSyncAfterUnloggedWrites(t *testing.T) {
	t.Parallel()
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{})
	testkit.Fill(t, ssdb.Client(), 5000)
	sidecar := startNode(t, "--upstream", "ssdb://"+ssdb.Addr)
	replica := startNode(t, "--replica-of", sidecar.feed)
	sidecar.awaitFollowing(sink.Sync, "")
	replica.awaitSync(sidecar)
	sidecar.stop()
	replica.await("the sidecar's absence", func(s daemon.Status) bool { return s.Following[0].State != sink.Sync })

	ssdb.Kill()
	ssdb.NoBinlog = true
	ssdb.Start()
	testkit.MustDo(t, ssdb.Client(), "set", "unlogged", "1")
	ssdb.Kill()
	ssdb.NoBinlog = false
	ssdb.Start()

	sidecar.start()
	replica.await("the sidecar's verdict", func(s daemon.Status) bool {
		for _, link := range []daemon.Link{s.Following[0], sidecar.status().Following[0]} {
			if link.State == sink.Sync {
				t.Fatalf("the %s says SYNC without the unlogged write", link.Kind)
			}
		}
		return strings.Contains(s.Following[0].Reason, `"unlogged"`)
	})
	mustRun(t, "resync", "--addr", sidecar.addr)
	replica.awaitReply("1", "get", "unlogged")
	replica.awaitSync(sidecar)
}
