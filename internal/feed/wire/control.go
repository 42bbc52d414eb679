package wire

import (
	"encoding/json"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the control messages, by which a source and its sinks tell each
// other how they are doing. They travel as JSON over core NATS, outside the feed's
// stream, and may get lost. The JSON names are part of the format.

// Heartbeat is a source's status. The source publishes it regularly, and sends it
// as the answer to a HeartbeatRequest.
//
// A heartbeat can arrive before the commits that it mentions, or come from a writer
// that has been replaced. A sink therefore never moves its position because of one.
type Heartbeat struct {
	Dataset binlog.DatasetID `json:"dataset"`
	Writer  binlog.NodeID    `json:"writer"`
	// Address is where clients connect to the writer.
	Address string `json:"address,omitempty"`
	// Master is the address to which clients must send writes. It differs from
	// Address if the writer is a relay.
	Master string `json:"master,omitempty"`
	// Newest is the position of the source's store, and NewestTime the time of the
	// commit that led there.
	Newest     binlog.Position `json:"newest"`
	NewestTime int64           `json:"newest_time"`
	// Acked is the last position that the stream has acknowledged.
	Acked binlog.Position `json:"acked"`
	// StaleReason says why the source's own data may be out of date.
	StaleReason string `json:"trouble,omitempty"`
	// Refused says that the node does not write the feed, because the feed holds
	// another dataset.
	Refused bool `json:"refused,omitempty"`
	// Peers are the feeds that a mirrored master merges. It is empty if there are
	// none, and absent if the source does not know.
	Peers []Peer `json:"peers,omitzero"`
	// WantsFrequentReports asks sinks to send a report after every batch that they
	// apply during the next second.
	WantsFrequentReports bool `json:"eager,omitempty"`
	// Stopped is set on the last heartbeat of a source that stops.
	Stopped bool `json:"gone,omitempty"`
}

// Peer describes one feed that a mirrored master merges. It has the fields of
// source.Peer, which this package cannot import.
type Peer struct {
	Feed    string           `json:"feed"`
	Dataset binlog.DatasetID `json:"dataset"`
	// CaughtUp is when the master last had all of that feed's writes.
	CaughtUp time.Time `json:"caught_up"`
}

// HeartbeatRequest asks a source to answer with a Heartbeat.
type HeartbeatRequest struct {
	// Fresh asks for an answer that is current. For example, a source that follows
	// an upstream catches up with it before it answers.
	Fresh bool `json:"fresh,omitempty"`
}

// SinkReport tells a source how one of its sinks is doing.
type SinkReport struct {
	ID       string          `json:"id"`
	Name     string          `json:"name"`
	Kind     string          `json:"kind"`
	State    string          `json:"state"`
	Reason   string          `json:"reason,omitempty"`
	Position binlog.Position `json:"position"`
	// Complete says that the sink has finished its COPY, and so holds every row at
	// Position.
	Complete   bool    `json:"complete"`
	Progress   float64 `json:"progress"`
	LagSeconds float64 `json:"lag_seconds"`
	Gaps       uint64  `json:"gaps"`
	// Level is the highest format level that the sink, and everything that follows
	// the sink, can read. Release 1 sends none, which means level 1. If one of the
	// followers sets the limit, LevelReason names it.
	Level       binlog.Level `json:"level"`
	LevelReason string       `json:"level_reason,omitempty"`
	// Stopped is set on the last report of a sink that stops.
	Stopped bool `json:"gone,omitempty"`
}

// Control lists the types of control message.
type Control interface {
	Heartbeat | HeartbeatRequest | SinkReport
}

// Marshal encodes a control message.
func Marshal[T Control](message T) []byte {
	body, _ := json.Marshal(message) // These types always encode.
	return EncodeEnvelope(kindControl, body)
}

// Unmarshal decodes a control message that Marshal encoded.
func Unmarshal[T Control](msg []byte) (message T, err error) {
	in := DecodeEnvelope(kindControl, msg)
	in.Fail(json.Unmarshal(in.Rest(), &message))
	return message, in.Err()
}
