package natssink

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// An operator may create the events' stream, or change its settings. This file decides
// which settings are refused, and which get a warning. It does no I/O.
//
// The rules are not those of a feed's own stream in package transport. For example, a
// work queue is useless as a feed, but is a valid way to consume events.

const noBatchesWarning = "the stream takes no batches, so events go out one at a time, which is slow: " +
	"use NATS 2.14 or later, and set allow_batched on the stream"

// NATS records its JetStream API level in each stream's metadata.
const (
	apiLevelKey           = "_nats.level"
	apiLevelAtomicBatches = 2 // NATS 2.12
	apiLevelFastBatches   = 4 // NATS 2.14
)

// allowBatches switches on the fastest kind of batch that the stream's server has.
func allowBatches(config *jetstream.StreamConfig) {
	apiLevel, _ := strconv.Atoi(config.Metadata[apiLevelKey]) // 0 for a server that records none
	switch {
	case apiLevel >= apiLevelFastBatches:
		config.AllowBatchPublish = true
	case apiLevel >= apiLevelAtomicBatches && config.PersistMode != jetstream.AsyncPersistMode:
		config.AllowAtomicPublish = true
	}
}

// checkSettings refuses a stream that would drop events from between others, mix them
// with other messages, or not store them at all.
func checkSettings(config *jetstream.StreamConfig, prefix string) error {
	subjects := strings.Join(config.Subjects, " ")
	if subjects != prefix+".>" {
		return fmt.Errorf("stream %s takes %s, but the events need a stream with the one subject %s.>: "+
			"choose another prefix", config.Name, subjects, prefix)
	}
	if config.Sealed {
		return fmt.Errorf("stream %s is sealed, and takes no more events: choose another prefix", config.Name)
	}

	refuse := func(setting, effect string) error {
		return fmt.Errorf("stream %s has the setting %s, so it %s: remove that setting, or choose another prefix",
			config.Name, setting, effect)
	}
	switch {
	case config.NoAck:
		return refuse("no_ack", "never says whether it stored an event")
	case config.MaxMsgsPerSubject > 0 && !config.DiscardNewPerSubject:
		return refuse("max_msgs_per_subject", "drops events from between others")
	case len(config.Sources) > 0:
		return refuse("sources", "mixes other messages with the events")
	case config.SubjectDeleteMarkerTTL > 0:
		return refuse("subject_delete_marker_ttl", "mixes other messages with the events")
	case config.AllowMsgCounter:
		return refuse("allow_msg_counter", "takes only counters")
	}
	return nil
}

// settingWarnings describes the settings with which the events stay correct, but at a
// cost that an operator may not expect.
func settingWarnings(config *jetstream.StreamConfig) []string {
	const copiesAgain = "a sink that starts and finds the last event gone copies everything again"
	var warnings []string
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }

	switch config.Retention {
	case jetstream.InterestPolicy:
		warn("the stream has retention: interest, so it keeps no event that no consumer waits for, and %s", copiesAgain)
	case jetstream.WorkQueuePolicy:
		warn("the stream has retention: workqueue, so it keeps no event that was acknowledged, and %s", copiesAgain)
	}
	if config.MaxAge > 0 {
		warn("the stream has a max_age, so it drops events after %v, read or not, and %s", config.MaxAge, copiesAgain)
	}
	if config.Storage == jetstream.MemoryStorage {
		warn("the stream has storage: memory, so its events are lost when its servers restart, and a new COPY follows")
	}
	if config.PersistMode == jetstream.AsyncPersistMode {
		warn("the stream has persist_mode: async, so a crash of NATS can make the sink publish events again")
	}
	return warnings
}
