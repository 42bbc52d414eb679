package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/redcon"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check that consumers resume, without a COPY, from the checkpoints that each release has
// written.

// sampleTails maps the name of each sample of tail to its filter flags. A checkpoint stores its filter, so
// tail must resume with the same flags.
var sampleTails = map[string][]string{
	"tail":          nil,
	"tail-filtered": {"--type", "kv,queue", "--match", "*/q*"},
}

// startSampleMaster starts the master that the sample checkpoints belong to. It waits until the feed holds
// the changes that were written after those checkpoints.
func startSampleMaster(s releaseSamples) *node {
	s.t.Helper()
	master := s.start("master.zip")
	master.awaitAllPublished()
	return master
}

func TestReleasedTailCheckpointsResume(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		master := startSampleMaster(s)
		for name, filter := range sampleTails {
			args := slices.Concat([]string{"tail", master.feed, "--until-synced"}, filter)
			fullExport := mustRun(t, args...)
			want := eventtest.Replay(eventtest.ParseEvents(t, []byte(fullExport)))
			rest := mustRun(t, append(args, "--checkpoint", s.copyOf(name+".checkpoint"))...)
			if rest == "" {
				t.Errorf("%s printed none of the later changes", name)
			}
			mustAddUpWithOneCopy(t, string(s.read(name+".jsonl"))+rest, eventtest.RowContents(want))
		}
	})
}

func TestReleasedNATSTargetResumes(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		master := startSampleMaster(s)
		natsURL := "nats://" + master.natsAddr
		before := storedEvents(t, natsURL, "shop")
		mustAddUpWithOneCopy(t, before, eventtest.RowContents(s.rows("tail.jsonl")))
		mustRun(t, "sink", master.feed, "--until-synced", "--to", natsURL+"/shop")
		after := storedEvents(t, natsURL, "shop")
		if !strings.HasPrefix(after, before) {
			t.Error("the events that the release stored have changed")
		}
		mustAddUpWithOneCopy(t, after, master.contents())
	})
}

func TestReleasedRedisTargetResumes(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		addr := testkit.StartRedis(t)
		loadRedis(t, addr, s.read("redis.resp"))
		master := startSampleMaster(s)

		// The target can apply these only with its stored lists of keys and of queue items.
		master.do("del", "early/plain")
		master.do("qset", "early/queue", "1", "changed")
		master.do("qpop_front", "early/queue")
		mustRun(t, "sink", master.feed, "--until-synced", "--to", "redis://"+addr+"?typed=true")
		if diff := typedRedisContents(t, addr).Diff(master.contents()); diff != "" {
			t.Errorf("in Redis, %s", diff)
		}
		if copies := redisCopies(t, addr); copies != "1" {
			t.Errorf("Redis has had %q COPYs, want only the first", copies)
		}
	})
}

// countingTarget imitates a user's sink.Target that stores its checkpoint as bytes. It counts the changes
// that it gets, and records whether it got a COPY.
type countingTarget struct {
	stored  []byte
	changes uint64
	copied  bool
}

func (c *countingTarget) Checkpoint(context.Context) (at binlog.Checkpoint, err error) {
	err = at.UnmarshalBinary(c.stored)
	return at, err
}

func (c *countingTarget) Apply(_ context.Context, b binlog.Batch) (err error) {
	c.copied = c.copied || b.Reset || len(b.Spans) > 0
	for _, commit := range b.Commits {
		c.changes += uint64(len(commit.Changes))
	}
	c.stored, err = b.Checkpoint.MarshalBinary()
	return err
}

func TestReleasedCheckpointBytesResume(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		// tail's checkpoint file contains the bytes that Checkpoint.MarshalBinary returned in the release.
		var file struct{ Checkpoint []byte }
		mustSucceed(t, json.Unmarshal(s.read("tail.checkpoint"), &file))
		target := &countingTarget{stored: file.Checkpoint}
		at, err := target.Checkpoint(t.Context())
		then := s.status("followed-status.json")
		if err != nil || at.Dataset != then.Dataset || at.Position != then.Position || !at.Complete() {
			t.Fatalf("the checkpoint is %+v, want %v of %v: %v", at, then.Position, then.Dataset, err)
		}

		master := startSampleMaster(s)
		follower, err := sink.New(sink.Config{Feed: master.feed, Target: target})
		mustSucceed(t, err)
		ctx, stop := context.WithTimeout(t.Context(), testkit.WaitTimeout)
		var running sync.WaitGroup
		var runErr error
		running.Go(func() { runErr = follower.Run(ctx) })
		err = follower.Catchup(ctx)
		stop()
		running.Wait()
		mustSucceed(t, errors.Join(err, runErr))
		missed := master.status().Position.Seq - at.Position.Seq
		if target.copied || target.changes != missed || missed == 0 {
			t.Errorf("the target got %d of %d changes, and a COPY: %v", target.changes, missed, target.copied)
		}
	})
}

// dumpRedis returns the commands that recreate the data of the Redis at addr. Unlike a snapshot file,
// commands work with every version of Redis.
func dumpRedis(t *testing.T, addr string) []byte {
	ctx := t.Context()
	client := redisClient(t, addr)
	var dump []byte
	add := func(command ...string) {
		dump = redcon.AppendArray(dump, len(command))
		for _, arg := range command {
			dump = redcon.AppendBulkString(dump, arg)
		}
	}

	read := func(command ...any) []string {
		values, err := client.Do(ctx, command...).StringSlice()
		mustSucceed(t, err)
		return values
	}

	for _, key := range slices.Sorted(slices.Values(read("KEYS", "*"))) {
		switch kind := client.Type(ctx, key).Val(); kind {
		case "string":
			add("SET", key, read("MGET", key)[0])
		case "hash":
			add(append([]string{"HSET", key}, read("HGETALL", key)...)...)
		case "list":
			add(append([]string{"RPUSH", key}, read("LRANGE", key, 0, -1)...)...)
		case "zset":
			for pair := range slices.Chunk(read("ZRANGE", key, 0, -1, "WITHSCORES"), 2) {
				add("ZADD", key, pair[1], pair[0])
			}
		default:
			t.Fatalf("cannot save %q, which is a %s", key, kind)
		}

		deadline, err := client.Do(ctx, "PEXPIRETIME", key).Int64()
		mustSucceed(t, err)
		if deadline > 0 {
			add("PEXPIREAT", key, strconv.FormatInt(deadline, 10))
		}
	}
	return dump
}

// loadRedis sends the commands that dumpRedis returned to the Redis at addr.
func loadRedis(t *testing.T, addr string, dump []byte) {
	_, err := redisClient(t, addr).Pipelined(t.Context(), func(pipeline redis.Pipeliner) error {
		reader := redcon.NewReader(bytes.NewReader(dump))
		for {
			command, err := reader.ReadCommand()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			var args []any
			for _, arg := range command.Args {
				args = append(args, string(arg))
			}
			pipeline.Do(t.Context(), args...)
		}
	})
	mustSucceed(t, err)
}
