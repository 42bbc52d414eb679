package transport

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

// outcomes maps a sample of each setting that can do harm, in NATS's JSON, to the expected
// outcome for a feed of three copies: first with --ack local, then with --ack stream.
var outcomes = map[string]string{
	`"retention": "interest"`:             "refuse refuse",
	`"retention": "workqueue"`:            "refuse refuse",
	`"sealed": true`:                      "refuse refuse",
	`"no_ack": true`:                      "refuse refuse",
	`"mirror": {"name": "A"}`:             "refuse refuse",
	`"sources": [{"name": "A"}]`:          "refuse refuse",
	`"allow_msg_counter": true`:           "refuse refuse",
	`"num_replicas": 1`:                   "warn refuse",
	`"num_replicas": 5`:                   "fine fine",
	`"storage": "memory"`:                 "warn warn",
	`"persist_mode": "async"`:             "warn refuse",
	`"max_msgs": 10`:                      "warn refuse",
	`"max_msgs": 100000`:                  "fine fine",
	`"max_msgs_per_subject": 1`:           "warn refuse",
	`"max_age": 1000000000`:               "warn refuse",
	`"max_age": 3600000000000`:            "fine fine",
	`"max_bytes": 1000`:                   "warn refuse",
	`"max_bytes": -1`:                     "fine fine",
	`"discard": "new"`:                    "warn warn",
	`"max_msg_size": 1000`:                "warn warn",
	`"max_msg_size": 1048576`:             "fine fine",
	`"max_consumers": 2`:                  "warn warn",
	`"subject_delete_marker_ttl": 100000`: "warn warn",

	`"storage": "memory", "num_replicas": 1`: "warn refuse",
}

// harmless lists the settings that may have any value in a feed's stream.
var harmless = []string{
	"name", "description", "subjects", "discard_new_per_subject", "duplicate_window",
	"placement", "deny_delete", "deny_purge", "allow_rollup_hdrs", "compression", "first_seq",
	"subject_transform", "republish", "allow_direct", "mirror_direct", "consumer_limits", "metadata",
	"template_owner", "allow_msg_ttl", "allow_atomic", "allow_msg_schedules", "allow_batched",
}

func TestEachSettingHasItsOutcomeAndIsNamed(t *testing.T) {
	for sample, want := range outcomes {
		config := jetstream.StreamConfig{Name: "S", Replicas: 3, MaxBytes: defaultRetention}
		if err := json.Unmarshal([]byte("{"+sample+"}"), &config); err != nil {
			t.Fatal(err)
		}
		name := strings.Split(sample, `"`)[1]
		var got []string
		for _, durable := range []bool{false, true} {
			warnings, err := CheckSettings(config, StreamOptions{Replicas: 3, Durable: durable}.requirements())
			switch {
			case err != nil && strings.Contains(err.Error(), name):
				got = append(got, "refuse")
			case err == nil && strings.Contains(strings.Join(warnings, " "), name):
				got = append(got, "warn")
			case err == nil && len(warnings) == 0:
				got = append(got, "fine")
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, want %q", sample, got, want)
		}
	}
}

// This test fails when an upgrade of the client library adds a setting, so that someone
// decides whether it is harmless.
func TestNoSettingIsOverlooked(t *testing.T) {
	decided := slices.Clone(harmless)
	for sample := range outcomes {
		decided = append(decided, strings.Split(sample, `"`)[1])
	}
	for field := range reflect.TypeFor[jetstream.StreamConfig]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !slices.Contains(decided, name) {
			t.Errorf("decide what the setting %s means for a feed", name)
		}
	}
}

func TestASizeSetByAnOperatorIsDistinguishedFromTheSources(t *testing.T) {
	ours := sizing{size: 3 << 20, requested: 4 << 20, lowered: true}
	config := ours.applyTo(jetstream.StreamConfig{}, "main")
	config.Metadata = nil // NATS 2.9 stores no metadata.
	if got, ok := sizingOf(config, "main"); !ok || got != ours {
		t.Errorf("our own sizing is read as %+v, %t", got, ok)
	}
	config.MaxBytes = 5 << 20
	if _, ok := sizingOf(config, "main"); ok {
		t.Error("an operator's size is taken for ours")
	}
	config.Metadata = map[string]string{retentionMetadataKey: "5242880"}
	if got, ok := sizingOf(config, "main"); !ok || got != (sizing{size: 5 << 20, requested: 5 << 20}) {
		t.Errorf("a size that release 1 has set is read as %+v, %t", got, ok)
	}
}
