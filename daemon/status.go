package daemon

import (
	"cmp"
	"errors"
	"runtime/debug"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// Status describes a node. It is what `status --json` and GET /status give.
type Status struct {
	Version string        `json:"version"`
	Role    Role          `json:"role"`
	Node    binlog.NodeID `json:"node"`
	// Address is where this node's clients connect, and Leader where writes go,
	// if that is known.
	Address string `json:"address"`
	Leader  string `json:"leader"`
	// Healthy says that a master takes writes, or that another node is in SYNC.
	// If not, Reason says why. A node that is between two roles is not healthy, nor
	// is a master with AckStream whose stream has not answered for two seconds.
	Healthy       bool             `json:"healthy"`
	Reason        string           `json:"reason"`
	UptimeSeconds float64          `json:"uptime_seconds"`
	Dataset       binlog.DatasetID `json:"dataset"`
	Mirrored      bool             `json:"mirrored"`
	Position      binlog.Position  `json:"position"`
	// Level says which kinds of rows the dataset may hold.
	Level  binlog.Level `json:"level"`
	Outbox Outbox       `json:"outbox"`
	// Publishing is the feeds that the node writes, Following what it follows,
	// and Sinks who follows it.
	Publishing []source.Status     `json:"publishing"`
	Following  []Link              `json:"following"`
	Sinks      []source.SinkStatus `json:"sinks"`
	// Verify is the last verification since the start, or an earlier one whose
	// differences are still there.
	Verify *Verdict `json:"verify,omitempty"`
}

// Outbox describes the binlog that a node keeps.
type Outbox struct {
	Oldest    binlog.Position `json:"oldest"`
	Bytes     int64           `json:"bytes"`
	Retention int64           `json:"retention"`
}

// Link describes something that a node follows.
type Link struct {
	sink.Status
	// Kind is "replica", "mirror" or "sidecar".
	Kind string `json:"kind"`
	// Conflicts counts a mirror's writes that met a concurrent one on this node.
	Conflicts uint64 `json:"conflicts"`
}

// version is set by the release build.
var version string

// Version returns the release of ssdbjet in this program.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/ssdbjet/ssdbjet" && module.Version != "(devel)" && module.Version != "" {
				return module.Version
			}
		}
	}
	if version == "" {
		return "devel"
	}
	return version
}

func (n *Node) sources(d *duty) (sources []*source.Source) {
	for _, src := range []*source.Source{d.source, n.relay} {
		if src != nil {
			sources = append(sources, src)
		}
	}
	return sources
}

// Status returns the node's present status.
func (n *Node) Status() Status {
	d := n.duty.Load()
	s := Status{
		Version: n.version, Role: d.role, Address: n.advertised(), UptimeSeconds: time.Since(n.started).Seconds(),
		Publishing: []source.Status{}, Following: []Link{}, Sinks: []source.SinkStatus{},
	}
	for _, src := range n.sources(d) {
		s.Publishing, s.Sinks = append(s.Publishing, src.Status()), append(s.Sinks, src.Sinks()...)
	}
	s.Sinks = append(s.Sinks, n.slaves()...)
	trouble := cmp.Or(n.store.Damage(), n.store.WriteError(), n.unproven(d))
	for _, l := range d.links {
		status := n.linkStatus(l)
		s.Following = append(s.Following, status)
		if d.role == RoleMaster {
			continue // a mirror that is cut off still does its job
		}
		// A link that is stuck may have heard of its master long ago. The link's own
		// state counts, since a flaw of the store hides it.
		state := l.Status().State
		if state != sink.Disconnected && state != sink.OutOfSync && status.Master != s.Address {
			s.Leader = cmp.Or(status.Master, s.Leader)
		}
		if status.State != sink.Sync && trouble == nil {
			trouble = errors.New(string(status.State) + ": " + status.Reason)
		}
	}
	if d.role == RoleMaster && trouble == nil {
		s.Leader = s.Address
	}
	if d.unhealthy != nil && trouble == nil {
		trouble = d.unhealthy()
	}
	if s.Healthy = trouble == nil; !s.Healthy {
		s.Reason = trouble.Error()
	}
	s.Verify = n.verifier.last.Load()
	state := n.store.State()
	s.Node = state.Node
	s.Dataset = state.Dataset
	s.Mirrored = state.Mirrored
	s.Position = state.Position
	s.Level = state.Level
	s.Outbox = Outbox{state.Oldest, state.OutboxBytes, n.config.Retention}
	return s
}

// ResyncMode says what a resync may do.
type ResyncMode string

// The modes of Resync.
const (
	// ResyncPlain compares with the source, and copies what differs.
	ResyncPlain ResyncMode = ""
	// ResyncReplace gives up what is in the way: a replica's other dataset, a
	// mirror's own rows for those of its first peer, or, on a master that its feed
	// has refused, the dataset in that feed.
	ResyncReplace ResyncMode = "replace"
	// ResyncMerge lets mirrors merge although they were apart for too long.
	ResyncMerge ResyncMode = "merge"
)

// Resync starts a new COPY, in place. Status shows its progress.
func (n *Node) Resync(mode ResyncMode) error {
	d := n.duty.Load()
	if mode != ResyncPlain && mode != ResyncReplace && mode != ResyncMerge {
		return errors.New("resync's mode is replace, merge or none")
	}
	for _, src := range n.sources(d) {
		if mode == ResyncReplace && src.Status().State == source.Refused {
			src.Override()
			return nil
		}
	}
	if d.resync == nil {
		return errors.New("this master follows nothing: run resync on a replica")
	}
	return d.resync(mode)
}
