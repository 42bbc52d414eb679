package transport

import "cmp"

// This file names a feed's stream and subjects. The names are part of the format.

// StreamName returns the name of a feed's stream.
func StreamName(feed string) string { return "SSDBJET_" + feed }

// Subjects is the prefix of all of a feed's subjects: ssdbjet.DOMAIN.NAME. Subjects
// are visible across leaf node connections, so the JetStream domain is needed to
// keep apart two sites' feeds that have the same name.
type Subjects string

// NewSubjects returns the subjects that a new feed gets in a JetStream domain. The
// domain is empty if the broker has none. For a feed that exists, use Stream.Subjects.
func NewSubjects(domain, feed string) Subjects {
	return Subjects("ssdbjet." + cmp.Or(domain, "_") + "." + feed)
}

// Log is the subject of the messages in the stream.
func (s Subjects) Log() string { return string(s) + ".log" }

// Copy is the subject on which sinks request the chunks of a COPY.
func (s Subjects) Copy() string { return string(s) + ".copy" }

// HeartbeatRequest is the subject on which the source is asked for a heartbeat.
func (s Subjects) HeartbeatRequest() string { return string(s) + ".ask" }

// Handover is the subject on which the source is asked to hand the feed over to
// another node.
func (s Subjects) Handover() string { return string(s) + ".yield" }

// Heartbeat is the subject of the source's regular heartbeats.
func (s Subjects) Heartbeat() string { return string(s) + ".beat" }

// Report is the subject of the sinks' reports.
func (s Subjects) Report() string { return string(s) + ".report" }

// Members is the subject on which the nodes of a failover group announce themselves.
func (s Subjects) Members() string { return string(s) + ".members" }
