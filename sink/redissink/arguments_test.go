package redissink

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
)

// argumentLimit is a hook that fails a command with more arguments than Redis 6.2
// takes, so that the limit is tested with later versions too.
type argumentLimit struct{}

func (argumentLimit) DialHook(next redis.DialHook) redis.DialHook { return next }

func (argumentLimit) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (argumentLimit) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if len(cmd.Args()) > 1024*1024 {
			return fmt.Errorf("a command has %d arguments", len(cmd.Args()))
		}
		return next(ctx, cmd)
	}
}

func TestOneCommitOfVeryManyKeys(t *testing.T) {
	env := newTestEnv(t)
	env.restartTarget("")
	env.target.client.AddHook(argumentLimit{})
	env.apply(eventtest.CopyBatch(field("h", "gone", "v")))
	awkward := "\x00\xff\r\n" + strings.Repeat("v", 2<<20)
	rows := append(numberedKeys(150_000, "v"), kv("odd", awkward), field("h", "gone", ""), field("h", "", "v"))
	env.commit(rows...)

	if keys := env.client.DBSize(t.Context()).Val(); keys != 150_004 {
		t.Errorf("Redis holds %d keys", keys)
	}
	hash := env.client.HGetAll(t.Context(), "h").Val()
	if env.client.Get(t.Context(), "odd").Val() != awkward || fmt.Sprint(hash) != "map[:v]" {
		t.Error("a value is wrong")
	}
}
