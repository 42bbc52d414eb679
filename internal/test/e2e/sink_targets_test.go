package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/source"
)

// These tests check the sink command against targets that are down, misconfigured or losing data.

func TestSinkWaitsForATargetThatIsDown(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	master.do("set", "k", "v")
	for scheme, network := range map[string]*testkit.NetworkProxy{
		"redis": testkit.StartNetworkProxy(t, testkit.StartRedis(t), 0),
		"nats":  testkit.StartNetworkProxy(t, master.natsAddr, 0),
	} {
		to := scheme + "://" + network.Addr + "/0"
		network.Cut()
		stopped := startConsumer(t, nil, "stopped", "sink", master.feed, "--to", to)
		waiting := startConsumer(t, nil, scheme, "sink", master.feed, "--to", to)
		stopped.awaitLog("waiting for the target")
		stopped.stop()
		mustFail(t, "has not been ready for", "sink", master.feed, "--to", to, "--until-synced", "--timeout", "100ms",
			"--log-level", "error")
		waiting.awaitLog("waiting for the target")
		network.Restore()
		master.awaitConsumerSync(scheme)
	}
}

// Waiting cannot fix a wrong password or a wrong kind of server, so the sink command exits at once.
func TestSinkFailsAtOnceOnAMistake(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	locked := testkit.StartRedis(t, "--requirepass", "right")
	evicting := testkit.StartRedis(t, "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")
	broker := startNATS(t, `authorization {users: [
		{user: sink, password: right}
		{user: reader, password: right, permissions: {publish: {deny: ">"}}}
	]}`)

	for to, says := range map[string]string{
		"redis://:wrong@" + locked:                       "user and password",
		"redis://" + locked:                              "user and password",
		"redis://:right@" + locked + "/99":               "another database",
		"redis://" + evicting:                            "noeviction",
		"redis://" + master.natsAddr:                     "that the server is Redis",
		"nats://sink:wrong@" + broker.addr + "/events":   "credentials",
		"nats://reader:right@" + broker.addr + "/events": "refuses this user",
	} {
		mustFail(t, says, "sink", master.feed, "--to", to, "--log-level", "error")
	}
}

func TestSinkFitsItsDefaultRetentionToTheBroker(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	to := startNATS(t, "jetstream {max_file: 64MB}").url + "/events"
	mustFail(t, "lower --retention", "sink", master.feed, "--to", to, "--retention", "1GiB")
	mustRun(t, "sink", master.feed, "--to", to, "--until-synced")
}

func TestSinkLeavesSyncWhenRedisEvicts(t *testing.T) {
	t.Parallel()
	const keys = 500
	client := redis.NewClient(&redis.Options{Addr: testkit.StartRedis(t), ReadTimeout: testkit.WaitTimeout})
	defer client.Close()

	configure := func(name, value string) {
		if err := client.ConfigSet(t.Context(), name, value).Err(); err != nil {
			t.Fatal(err)
		}
	}

	master := startNode(t)
	writer := master.client()
	for i := range keys {
		testkit.MustDo(t, writer, "setx", "k"+strconv.Itoa(i), strings.Repeat("v", 10_000), "10000")
	}

	startConsumer(t, nil, "cache", "sink", master.feed, "--to", "redis://"+client.Options().Addr)
	master.awaitConsumerSync("cache")

	configure("maxmemory-policy", "volatile-lru")
	configure("maxmemory", "4mb")
	master.awaitConsumer("cache", func(status source.SinkStatus) bool {
		return status.State == "OUT_OF_SYNC" && strings.Contains(status.Reason, "maxmemory-policy")
	})
	if held := len(client.Keys(t.Context(), "k*").Val()); held == keys {
		t.Fatal("Redis has evicted nothing")
	}

	configure("maxmemory", "0")
	master.awaitConsumerSync("cache")
	if held := len(client.Keys(t.Context(), "k*").Val()); held != keys {
		t.Errorf("the sink says SYNC with %d of %d keys", held, keys)
	}
}

func TestSinkChecksItsTargetAgainBeforeSync(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: testkit.StartRedis(t), ReadTimeout: testkit.WaitTimeout})
	defer client.Close()
	master := startNode(t)
	master.do("set", "k", "v")
	network := testkit.StartNetworkProxy(t, master.natsAddr, 0)
	feed := "nats://" + network.Addr + "/main"
	args := []string{"sink", feed, "--to", "redis://" + client.Options().Addr, "--until-synced", "--timeout", "2m"}

	mustRun(t, args...)

	// Redis is emptied after the sink has read its checkpoint, while the feed is unreachable.
	network.Cut()
	sink := startConsumer(t, nil, "sink", args...)
	sink.awaitLog("DISCONNECTED")

	client.FlushAll(t.Context())
	network.Restore()
	testkit.Eventually(t, func() string { return testkit.Unless(!sink.running(), "the sink does not end") })
	if status := sink.cmd.ProcessState.ExitCode(); status != 0 || client.Get(t.Context(), "k").Val() != "v" {
		t.Errorf("the sink ended with status %d, and Redis has %d keys", status, client.DBSize(t.Context()).Val())
	}
}
