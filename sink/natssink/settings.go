package natssink

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

const slowWarning = "the stream takes no batches, so events go out one at a time, which is slow: " +
	"use NATS 2.14 or later, and set allow_batched on the stream"

// allowBatches switches on the best kind of batch that the stream's server has.
func allowBatches(c *jetstream.StreamConfig) {
	// NATS puts its API level into the metadata: 2 is NATS 2.12, and 4 is 2.14.
	level, _ := strconv.Atoi(c.Metadata["_nats.level"])
	switch {
	case level >= 4:
		c.AllowBatchPublish = true
	case level >= 2 && c.PersistMode != jetstream.AsyncPersistMode:
		c.AllowAtomicPublish = true
	}
}

// checkSettings refuses a stream in which events would be missing from the
// middle, be mixed with other messages, or not be stored at all.
func checkSettings(c *jetstream.StreamConfig, prefix string) error {
	subjects := strings.Join(c.Subjects, " ")
	if subjects != prefix+".>" {
		return fmt.Errorf("stream %s takes %s, but the events need a stream with the one subject %s.>: choose another prefix", c.Name, subjects, prefix)
	}
	var setting, effect string
	switch {
	case c.Sealed:
		return fmt.Errorf("stream %s is sealed, and takes no more events: choose another prefix", c.Name)
	case c.NoAck:
		setting = "no_ack"
		effect = "never says whether it stored an event"
	case c.MaxMsgsPerSubject > 0 && !c.DiscardNewPerSubject:
		setting = "max_msgs_per_subject"
		effect = "drops events from between others"
	case len(c.Sources) > 0:
		setting = "sources"
		effect = "mixes other messages with the events"
	case c.SubjectDeleteMarkerTTL > 0:
		setting = "subject_delete_marker_ttl"
		effect = "mixes other messages with the events"
	case c.AllowMsgCounter:
		setting = "allow_msg_counter"
		effect = "takes only counters"
	default:
		return nil
	}
	return fmt.Errorf("stream %s has the setting %s, so it %s: remove that setting, or choose another prefix", c.Name, setting, effect)
}

// settingWarnings describes the settings with which the events stay right, but
// at a cost that an operator may not expect.
func settingWarnings(c *jetstream.StreamConfig) []string {
	const copiesAgain = "a sink that starts and finds the last event gone copies everything again"
	var warnings []string
	switch c.Retention {
	case jetstream.InterestPolicy:
		warnings = append(warnings, "the stream has retention: interest, so it keeps no event that no consumer waits for, and "+copiesAgain)
	case jetstream.WorkQueuePolicy:
		warnings = append(warnings, "the stream has retention: workqueue, so it keeps no event that was acknowledged, and "+copiesAgain)
	}
	if c.MaxAge > 0 {
		warnings = append(warnings, fmt.Sprintf("the stream has a max_age, so it drops events after %v, read or not, and %s", c.MaxAge, copiesAgain))
	}
	if c.Storage == jetstream.MemoryStorage {
		warnings = append(warnings, "the stream has storage: memory, so its events are lost when its servers restart, and a new COPY follows")
	}
	if c.PersistMode == jetstream.AsyncPersistMode {
		warnings = append(warnings, "the stream has persist_mode: async, so a crash of NATS can make the sink publish events again")
	}
	return warnings
}
