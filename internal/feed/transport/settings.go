package transport

import (
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Requirements is what a writer needs of a stream, whoever made it.
type Requirements struct {
	// Durable says that the stream's acknowledgement is passed on to clients, as
	// with --ack stream. A setting that would weaken it is then refused, where
	// otherwise it gets a warning.
	Durable bool
	// Replicas is the least number of copies, or 0 for any.
	Replicas int
	// MessageSize is the size of the largest message, with its headers.
	MessageSize int
	// LastOnly says that only the last message is ever read, as in a bucket.
	LastOnly bool
	// Consumers says that readers make consumers of their own.
	Consumers bool
	// Subjects says that readers rely on the subjects of the stored messages.
	Subjects bool
}

// A stream with lower limits than these may drop a write before a standby has
// taken over and read it. The largest write takes several hundred messages.
const (
	minMessages = 1024
	minAge      = time.Minute
	minBytes    = 1 << 20
)

type severity int

const (
	// warn marks a setting that works, but may stop working.
	warn severity = iota
	// refuseIfDurable marks one under which an acknowledged message can get lost.
	refuseIfDurable
	// refuse marks one under which the stream is of no use.
	refuse
)

// rule judges one setting, which it names as NATS does.
type rule struct {
	broken   bool
	severity severity
	setting  string
	effect   string
}

// rules lists every setting that can do harm. The others only take effect through
// headers that ssdbjet does not send, or do not change what is stored. Consumer
// limits are the Reader's concern, and the subjects are the caller's.
func rules(c jetstream.StreamConfig, n Requirements) []rule {
	inMemory := c.Storage == jetstream.MemoryStorage
	copies := max(c.Replicas, 1)
	bounded := c.MaxBytes > 0 || c.MaxMsgs > 0 || c.DiscardNewPerSubject
	tooFew := func(limit int64) bool { return !n.LastOnly && limit > 0 && limit < minMessages }
	const dropsEarly = "drops messages before a reader can have them"
	return []rule{
		{c.Retention != jetstream.LimitsPolicy, refuse, "retention: " + strings.ToLower(c.Retention.String()),
			"drops messages that no consumer waits for (use limits)"},
		{c.Sealed, refuse, "sealed", "takes no messages"},
		{c.NoAck, refuse, "no_ack", "never says whether a message was stored"},
		{c.Mirror != nil, refuse, "mirror", "takes messages only from another stream"},
		{len(c.Sources) > 0, refuse, "sources", "mixes in the messages of other streams"},
		{c.AllowMsgCounter, refuse, "allow_msg_counter", "takes only counters"},
		{n.Subjects && c.SubjectTransform != nil, refuse, "subject_transform", "stores messages under other subjects"},

		{copies < n.Replicas, refuseIfDurable, fmt.Sprintf("num_replicas: %d", copies),
			fmt.Sprintf("is fewer than the %d of --stream-replicas", n.Replicas)},
		{inMemory && copies == 1, refuseIfDurable, "storage: memory", "loses every message when the broker stops (use file)"},
		{c.PersistMode == jetstream.AsyncPersistMode, refuseIfDurable, "persist_mode: async", "acknowledges messages before they are written"},
		{tooFew(c.MaxMsgs), refuseIfDurable, fmt.Sprintf("max_msgs: %d", c.MaxMsgs),
			fmt.Sprintf("%s (allow at least %d)", dropsEarly, minMessages)},
		{tooFew(c.MaxMsgsPerSubject), refuseIfDurable, fmt.Sprintf("max_msgs_per_subject: %d", c.MaxMsgsPerSubject),
			fmt.Sprintf("%s (allow at least %d)", dropsEarly, minMessages)},
		{c.MaxAge > 0 && c.MaxAge < minAge, refuseIfDurable, fmt.Sprintf("max_age: %v", c.MaxAge),
			fmt.Sprintf("%s (allow at least %v)", dropsEarly, minAge)},
		{!n.LastOnly && c.MaxBytes > 0 && c.MaxBytes < minBytes, refuseIfDurable, fmt.Sprintf("max_bytes: %d", c.MaxBytes),
			fmt.Sprintf("%s (allow at least %d)", dropsEarly, minBytes)},

		{inMemory && copies > 1, warn, "storage: memory", "loses every message when all its servers stop (use file)"},
		{!n.LastOnly && c.Discard == jetstream.DiscardNew && bounded, warn, "discard: new", "takes no more messages once it is full (use old)"},
		{c.MaxMsgSize > 0 && int(c.MaxMsgSize) < n.MessageSize, warn, fmt.Sprintf("max_msg_size: %d", c.MaxMsgSize),
			fmt.Sprintf("stops the publishing at the first larger message (allow %d)", n.MessageSize)},
		{n.Consumers && c.MaxConsumers > 0, warn, fmt.Sprintf("max_consumers: %d", c.MaxConsumers), "shuts out any further reader"},
		{c.SubjectDeleteMarkerTTL > 0, warn, "subject_delete_marker_ttl", "makes NATS add messages of its own"},
	}
}

// CheckSettings judges a stream's settings. It returns a warning for each that
// is risky, and an error that names all those that cannot be accepted.
func CheckSettings(config jetstream.StreamConfig, needs Requirements) (warnings []string, err error) {
	var refused []string
	for _, r := range rules(config, needs) {
		if !r.broken {
			continue
		}
		text := fmt.Sprintf("%q, which %s", r.setting, r.effect)
		switch {
		case r.severity == refuse:
			refused = append(refused, text)
		case r.severity == refuseIfDurable && needs.Durable:
			refused = append(refused, text+", so its acknowledgements cannot be relied on")
		default:
			warnings = append(warnings, fmt.Sprintf("stream %s has %s", config.Name, text))
		}
	}
	if len(refused) > 0 {
		err = fmt.Errorf("stream %s has %s: change that, or delete the stream to have it made anew", config.Name, strings.Join(refused, "; and "))
	}
	return warnings, err
}
