package transport

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// An operator may create a stream or change its settings. This file lists the
// settings that can harm a feed or a lease, and decides which of them get a warning
// and which are refused. It does no I/O.
//
// A setting that is not listed here either takes effect only through headers that
// ssdbjet does not send, or does not change what is stored. Reader adapts to a
// stream's consumer limits, and the caller checks its subjects.

// Requirements is what a writer needs of a stream, whoever created it.
type Requirements struct {
	// Durable says that the stream's acknowledgement is passed on to clients, as with
	// --ack stream. A setting that would weaken the acknowledgement is then refused.
	// Otherwise it only gets a warning.
	Durable bool
	// Replicas is the lowest acceptable number of copies, or 0 for any.
	Replicas int
	// MessageSize is the size of the largest message, with its headers.
	MessageSize int
	// ReadsLastOnly says that only the last message is ever read, as in a KV bucket.
	// Limits on the number or size of older messages then do not matter.
	ReadsLastOnly bool
	// UsesConsumers says that each reader creates a JetStream consumer.
	UsesConsumers bool
	// UsesSubjects says that readers rely on the subjects of the stored messages.
	UsesSubjects bool
}

// A stream with lower limits than these, or smaller than MinStreamSize, may drop a
// write before a standby has taken over and read it. The largest write takes several
// hundred messages.
const (
	minMessages = 1024
	minAge      = time.Minute
)

// finding is one harmful setting that a stream has.
type finding struct {
	// setting is the name that NATS uses, followed by the value if that matters.
	setting string
	// effect completes the sentence "the stream has this setting, which ...".
	effect string
}

func (f finding) String() string { return fmt.Sprintf("%q, which %s", f.setting, f.effect) }

type findings []finding

func (f *findings) add(setting, effect string) {
	*f = append(*f, finding{setting: setting, effect: effect})
}

// CheckSettings checks a stream's settings against what its writer needs. It returns
// a warning for each risky setting, and one error that names all unacceptable ones.
func CheckSettings(config jetstream.StreamConfig, needs Requirements) (warnings []string, err error) {
	var refused []string
	for _, f := range unusableSettings(&config, needs) {
		refused = append(refused, f.String())
	}

	toWarnOf := riskySettings(&config, needs)
	lossy := lossySettings(&config, needs)
	if needs.Durable {
		for _, f := range lossy {
			refused = append(refused, f.String()+", so its acknowledgements cannot be relied on")
		}
	} else {
		toWarnOf = slices.Concat(lossy, toWarnOf)
	}

	for _, f := range toWarnOf {
		warnings = append(warnings, fmt.Sprintf("stream %s has %s", config.Name, f))
	}
	if len(refused) > 0 {
		err = fmt.Errorf("stream %s has %s: change that, or delete the stream to have it created again",
			config.Name, strings.Join(refused, "; and "))
	}
	return warnings, err
}

// unusableSettings finds the settings with which the stream cannot work at all.
func unusableSettings(config *jetstream.StreamConfig, needs Requirements) (found findings) {
	if config.Retention != jetstream.LimitsPolicy {
		found.add("retention: "+strings.ToLower(config.Retention.String()),
			"drops messages that no consumer waits for (use limits)")
	}
	if config.Sealed {
		found.add("sealed", "takes no messages")
	}
	if config.NoAck {
		found.add("no_ack", "never says whether a message was stored")
	}
	if config.Mirror != nil {
		found.add("mirror", "takes messages only from another stream")
	}
	if len(config.Sources) > 0 {
		found.add("sources", "mixes in the messages of other streams")
	}
	if config.AllowMsgCounter {
		found.add("allow_msg_counter", "takes only counters")
	}
	if needs.UsesSubjects && config.SubjectTransform != nil {
		found.add("subject_transform", "stores messages under other subjects")
	}
	return found
}

// lossySettings finds the settings with which an acknowledged message can get lost.
func lossySettings(config *jetstream.StreamConfig, needs Requirements) (found findings) {
	copies := max(config.Replicas, 1)
	if copies < needs.Replicas {
		found.add(fmt.Sprintf("num_replicas: %d", copies),
			fmt.Sprintf("is fewer than the %d of --stream-replicas", needs.Replicas))
	}
	if config.Storage == jetstream.MemoryStorage && copies == 1 {
		found.add("storage: memory", "loses every message when the broker stops (use file)")
	}
	if config.PersistMode == jetstream.AsyncPersistMode {
		found.add("persist_mode: async", "acknowledges messages before they are written")
	}

	// A limit of 0 or less means that there is none.
	addLowLimit := func(name string, limit, minimum any) {
		found.add(fmt.Sprintf("%s: %v", name, limit),
			fmt.Sprintf("drops messages before a reader can have them (allow at least %v)", minimum))
	}
	needsHistory := !needs.ReadsLastOnly
	if needsHistory && 0 < config.MaxMsgs && config.MaxMsgs < minMessages {
		addLowLimit("max_msgs", config.MaxMsgs, minMessages)
	}
	if needsHistory && 0 < config.MaxMsgsPerSubject && config.MaxMsgsPerSubject < minMessages {
		addLowLimit("max_msgs_per_subject", config.MaxMsgsPerSubject, minMessages)
	}
	if 0 < config.MaxAge && config.MaxAge < minAge {
		addLowLimit("max_age", config.MaxAge, minAge)
	}
	if needsHistory && 0 < config.MaxBytes && config.MaxBytes < MinStreamSize {
		addLowLimit("max_bytes", config.MaxBytes, MinStreamSize)
	}
	return found
}

// riskySettings finds the settings with which the stream works now, but may stop working.
func riskySettings(config *jetstream.StreamConfig, needs Requirements) (found findings) {
	if config.Storage == jetstream.MemoryStorage && config.Replicas > 1 {
		found.add("storage: memory", "loses every message when all its servers stop (use file)")
	}
	canFillUp := config.MaxBytes > 0 || config.MaxMsgs > 0 || config.DiscardNewPerSubject
	if !needs.ReadsLastOnly && config.Discard == jetstream.DiscardNew && canFillUp {
		found.add("discard: new", "takes no more messages once it is full (use old)")
	}
	if 0 < config.MaxMsgSize && int(config.MaxMsgSize) < needs.MessageSize {
		found.add(fmt.Sprintf("max_msg_size: %d", config.MaxMsgSize),
			fmt.Sprintf("stops the publishing at the first larger message (allow %d)", needs.MessageSize))
	}
	if needs.UsesConsumers && config.MaxConsumers > 0 {
		found.add(fmt.Sprintf("max_consumers: %d", config.MaxConsumers), "refuses any further reader")
	}
	if config.SubjectDeleteMarkerTTL > 0 {
		found.add("subject_delete_marker_ttl", "makes NATS add messages of its own")
	}
	return found
}
