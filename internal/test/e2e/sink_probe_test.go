package e2e

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestSinkChecksItsTargetAgainBeforeSync(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: testkit.StartRedis(t), ReadTimeout: testkit.WaitTimeout})
	defer client.Close()
	master := startNode(t)
	master.do("set", "k", "v")
	link := testkit.StartNetworkLink(t, master.natsAddr, 0)
	args := []string{"sink", "nats://" + link.Addr + "/main", "--to", "redis://" + client.Options().Addr, "--until-synced", "--timeout", "2m"}
	mustRun(t, args...)

	// Redis is emptied after the sink has read its checkpoint, while the feed is unreachable.
	link.Cut()
	sink := startConsumer(t, nil, "sink", args...)
	sink.awaitLog("DISCONNECTED")
	client.FlushAll(t.Context())
	link.Restore()
	testkit.Eventually(t, func() string { return testkit.Unless(!sink.running(), "the sink does not end") })
	if status := sink.cmd.ProcessState.ExitCode(); status != 0 || client.Get(t.Context(), "k").Val() != "v" {
		t.Errorf("the sink ended with status %d, and Redis has %d keys", status, client.DBSize(t.Context()).Val())
	}
}
