package natssink

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestSettingsThatWouldGiveWrongEventsAreRefused(t *testing.T) {
	t.Parallel()
	for setting, config := range map[string]jetstream.StreamConfig{
		"max_msgs_per_subject":      {MaxMsgsPerSubject: 100},
		"no_ack":                    {NoAck: true},
		"sources":                   {Sources: []*jetstream.StreamSource{{Name: "other"}}},
		"allow_msg_counter":         {AllowMsgCounter: true},
		"subject_delete_marker_ttl": {AllowMsgTTL: true, MaxAge: time.Hour, SubjectDeleteMarkerTTL: time.Minute},
	} {
		env := newTestEnv(t)
		env.makeStream(config)
		_, err := env.newTarget().Checkpoint(t.Context())
		wantError(t, err, setting)
	}
}

func TestSettingsThatChangeUnderARunningSinkAreRefused(t *testing.T) {
	t.Parallel()
	for setting, config := range map[string]jetstream.StreamConfig{
		"max_msgs_per_subject": {MaxMsgsPerSubject: 1},
		"sealed":               {Sealed: true},
	} {
		env := newTestEnv(t)
		target, _ := env.openTarget()
		env.apply(target, eventtest.CopyBatch())
		env.makeStream(config)
		wantError(t, target.Probe(t.Context()), setting)
	}
}

func TestSettingsThatCostSomethingAreNamedInAWarning(t *testing.T) {
	t.Parallel()
	for setting, config := range map[string]jetstream.StreamConfig{
		"retention: interest":  {Retention: jetstream.InterestPolicy},
		"retention: workqueue": {Retention: jetstream.WorkQueuePolicy},
		"storage: memory":      {Storage: jetstream.MemoryStorage},
		"max_age":              {MaxAge: time.Hour},
		"persist_mode":         {PersistMode: jetstream.AsyncPersistMode},
	} {
		env := newTestEnv(t)
		env.makeStream(config)
		target, _ := env.openTarget()
		env.apply(target, eventtest.CopyBatch(numberedRows(40, 1)...))
		must(target.Checkpoint(t.Context()))
		if strings.Count(env.log.String(), setting) != 1 || env.lastSeq() != 42 {
			t.Errorf("with %s the stream ends at %d, and the log is\n%s", setting, env.lastSeq(), env.log)
		}
	}
}

func TestOtherSettingsAreKeptAndWork(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]jetstream.StreamConfig{
		"first_seq":         {FirstSeq: 1000},
		"allow_direct":      {AllowDirect: true},
		"compression":       {Compression: jetstream.S2Compression},
		"deny_purge":        {DenyDelete: true, DenyPurge: true},
		"allow_rollup_hdrs": {AllowRollup: true, AllowMsgTTL: true},
		"max_msg_size":      {MaxMsgSize: 1024},
		"max_consumers":     {MaxConsumers: 1},
		"duplicate_window":  {Duplicates: time.Hour},
		"republish":         {RePublish: &jetstream.RePublish{Source: "shop.main.>", Destination: "live.>"}},
		"subject_transform": {SubjectTransform: &jetstream.SubjectTransformConfig{Source: "shop.main.>", Destination: "moved.>"}},
		"discard: new":      {Discard: jetstream.DiscardNew, DiscardNewPerSubject: true, MaxMsgsPerSubject: 100},
	} {
		env := newTestEnv(t)
		stream := env.makeStream(config)
		before := stream.CachedInfo().Config
		target, _ := env.openTarget()
		copied := env.apply(target, eventtest.CopyBatch(numberedRows(40, 900)...))
		last := env.apply(target, eventtest.CommitBatch(copied, kv("k", "1")))
		if err := target.Probe(t.Context()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if _, checkpoint := env.openTarget(); checkpoint.Position != last.Checkpoint.Position {
			t.Errorf("%s: the checkpoint is %+v", name, checkpoint)
		}
		after := must(stream.Info(t.Context())).Config
		after.AllowBatchPublish = false
		after.Metadata = before.Metadata
		if !reflect.DeepEqual(before, after) {
			t.Errorf("%s: the settings were %+v, and are %+v", name, before, after)
		}
		if env.log.String() != "" {
			t.Errorf("%s: the log is\n%s", name, env.log)
		}
	}
}

func TestUserWhoMayNotChangeTheStreamStillPublishes(t *testing.T) {
	t.Parallel()
	const config = `authorization {users: [{user: app, password: app, permissions: {publish: {deny: "$JS.API.STREAM.UPDATE.>"}}}]}
no_auth_user: app`
	env := newTestEnvAt(t, startServer(t, config).ClientURL())
	must(env.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: streamName, Subjects: []string{"shop.main.>"}}))
	target, _ := env.openTarget()
	env.apply(target, eventtest.CopyBatch(kv("k", "1")))
	if env.lastSeq() != 3 || !strings.Contains(env.log.String(), "allow_batched") {
		t.Errorf("the stream ends at %d, and the log is\n%s", env.lastSeq(), env.log)
	}
}

func TestPrefixWhoseStreamNameIsTaken(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.openTarget()
	env.url = strings.Replace(env.url, "shop.main", "shop_main", 1)
	_, err := env.newTarget().Checkpoint(t.Context())
	wantError(t, err, "another prefix")
}

func TestFullStreamWarnsThatItDropsEvents(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	stream := env.makeStream(jetstream.StreamConfig{MaxMsgs: 10})
	slow := must(stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "slow"}))
	target, _ := env.openTarget()
	last := env.apply(target, eventtest.CopyBatch(numberedRows(8, 1)...))
	if err := target.Probe(t.Context()); err != nil || env.log.String() != "" {
		t.Fatalf("before any drop, Probe gave %v and the log is\n%s", err, env.log)
	}
	// NATS counts a consumer's pending messages some time after it has stored them.
	testkit.Eventually(t, func() string {
		pending := must(slow.Info(t.Context())).NumPending
		return testkit.Unless(pending == 10, "the consumer has %d pending messages", pending)
	})
	for range 3 {
		last = env.apply(target, eventtest.CommitBatch(last, kv("k", "1")))
		if err := target.Probe(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if log := env.log.String(); strings.Count(log, "oldest events") != 1 || strings.Count(log, "consumer=slow") != 1 {
		t.Errorf("the log is\n%s", log)
	}
}

func TestCopyThatDoesNotFitTheStreamWarns(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.makeStream(jetstream.StreamConfig{MaxMsgs: 10})
	target, _ := env.openTarget()
	env.apply(target, eventtest.CopyBatch(numberedRows(20, 1)...))
	if !strings.Contains(env.log.String(), "whole COPY") {
		t.Errorf("the log is\n%s", env.log)
	}
}
