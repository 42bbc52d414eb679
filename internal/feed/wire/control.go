package wire

import (
	"encoding/json"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Heartbeat is a source's heartbeat, and its answer to an Ask. It can overtake the
// stream or come from a deposed writer, so no sink moves its position by one.
type Heartbeat struct {
	Dataset binlog.DatasetID `json:"dataset"`
	Writer  binlog.NodeID    `json:"writer"`
	// Address is where the writer's clients connect.
	Address string `json:"address,omitempty"`
	// Master is where writes go.
	Master string `json:"master,omitempty"`
	// Newest is the store's position, and NewestTime the time of that commit.
	Newest     binlog.Position `json:"newest"`
	NewestTime int64           `json:"newest_time"`
	// Acked is the position that the stream has acknowledged.
	Acked binlog.Position `json:"acked"`
	// StaleReason says why the source's own data may be out of date.
	StaleReason string `json:"trouble,omitempty"`
	// Refused says that the node does not write the feed, which holds another
	// dataset.
	Refused bool `json:"refused,omitempty"`
	// Peers are the feeds that a mirrored master merges. It is empty if there are
	// none, and absent if the source does not know.
	Peers []Peer `json:"peers,omitzero"`
	// WantsFrequentReports asks sinks to report after every step for a second.
	WantsFrequentReports bool `json:"eager,omitempty"`
	// Gone is set on a source's last beat.
	Gone bool `json:"gone,omitempty"`
}

// Peer is source.Peer in a Beat.
type Peer struct {
	Feed     string           `json:"feed"`
	Dataset  binlog.DatasetID `json:"dataset"`
	CaughtUp time.Time        `json:"caught_up"`
}

// HeartbeatRequest requests a Beat.
type HeartbeatRequest struct {
	// Fresh makes a source that follows another catch up with it first.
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
	// Complete says that the sink holds every row at Position.
	Complete   bool    `json:"complete"`
	Progress   float64 `json:"progress"`
	LagSeconds float64 `json:"lag_seconds"`
	Gaps       uint64  `json:"gaps"`
	// Level is the highest level that the sink and all behind it read. Release 1
	// sends none, which means level 1. LevelReason says who behind it reads less.
	Level       binlog.Level `json:"level"`
	LevelReason string       `json:"level_reason,omitempty"`
	// Gone is set on a sink's last report.
	Gone bool `json:"gone,omitempty"`
}

// Control is the messages that travel as JSON.
type Control interface {
	Heartbeat | HeartbeatRequest | SinkReport
}

// Marshal returns a control message's bytes.
func Marshal[T Control](v T) []byte {
	body, _ := json.Marshal(v) // these types always encode
	return EncodeEnvelope(kindControl, body)
}

// Unmarshal reads what Marshal gave.
func Unmarshal[T Control](msg []byte) (v T, err error) {
	in := DecodeEnvelope(kindControl, msg)
	in.Fail(json.Unmarshal(in.Rest(), &v))
	return v, in.Err()
}
