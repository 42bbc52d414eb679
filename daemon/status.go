package daemon

import (
	"cmp"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// Status describes a node. It is what `status --json` and GET /status give.
type Status struct {
	Version string        `json:"version"`
	Role    Role          `json:"role"`
	Node    binlog.NodeID `json:"node"`
	// Address is where this node's clients connect. Leader is where writes go, or "" if that
	// is not known.
	Address string `json:"address"`
	Leader  string `json:"leader"`
	// Healthy says that a master takes writes, or that another node is in SYNC. If it is
	// false, Reason says why. A node that is between two roles is not healthy, nor is a master
	// with AckStream whose stream has not answered for two seconds.
	Healthy       bool             `json:"healthy"`
	Reason        string           `json:"reason"`
	UptimeSeconds float64          `json:"uptime_seconds"`
	Dataset       binlog.DatasetID `json:"dataset"`
	Mirrored      bool             `json:"mirrored"`
	Position      binlog.Position  `json:"position"`
	// Level is the dataset's format level, which says which kinds of rows it may hold.
	Level  binlog.Level `json:"level"`
	Outbox Outbox       `json:"outbox"`
	// Publishing lists the feeds that the node writes, Following what it follows, and Sinks
	// who follows it.
	Publishing []source.Status     `json:"publishing"`
	Following  []Link              `json:"following"`
	Sinks      []source.SinkStatus `json:"sinks"`
	// Verify is the last verification since the start, or an earlier one whose differences are
	// still there.
	Verify *Verdict `json:"verify,omitempty"`
}

// Outbox describes the binlog that a node keeps.
type Outbox struct {
	Oldest    binlog.Position `json:"oldest"`
	Bytes     int64           `json:"bytes"`
	Retention int64           `json:"retention"`
}

// Link describes something that a node follows: its master, a mirror's peer, or an SSDB.
type Link struct {
	sink.Status
	// Kind is "replica", "mirror" or "sidecar".
	Kind string `json:"kind"`
	// Conflicts counts a mirror's writes that met a concurrent one on this node.
	Conflicts uint64 `json:"conflicts"`
}

// statusReporter puts a node's Status together from its parts. It reads only memory.
type statusReporter struct {
	store     *engine.Engine
	view      *currentView
	health    *health
	findings  *findings
	followers *followers
	feeds     *feeds
	address   clientAddress

	version   string
	started   time.Time
	retention int64
}

func (r *statusReporter) current() Status {
	view := r.view.Load()
	status := Status{
		Version:       r.version,
		Role:          view.role,
		Address:       r.address.advertised(),
		UptimeSeconds: time.Since(r.started).Seconds(),
		// The lists are never nil, so that JSON has [] for an empty one.
		Publishing: []source.Status{},
		Following:  []Link{},
		Sinks:      []source.SinkStatus{},
	}

	for _, src := range r.followers.ownSources(view) {
		status.Publishing = append(status.Publishing, src.Status())
		status.Sinks = append(status.Sinks, src.Sinks()...)
	}
	status.Sinks = append(status.Sinks, r.followers.slaves.asSinks()...)

	problem := cmp.Or(r.store.Damage(), r.store.WriteError(), r.health.checkRole(view))
	upstreamProblem := r.addUpstreams(&status, view)
	if view.role == RoleMaster && problem == nil {
		status.Leader = status.Address
	}
	problem = cmp.Or(problem, upstreamProblem, view.missingLinks.check())
	status.Healthy = problem == nil
	if problem != nil {
		status.Reason = problem.Error()
	}
	status.Verify = r.findings.last.Load()

	// The store is read after the upstreams, so its position is at least as new as theirs.
	state := r.store.State()
	status.Node = state.Node
	status.Dataset = state.Dataset
	status.Mirrored = state.Mirrored
	status.Position = state.Position
	status.Level = state.Level
	status.Outbox = Outbox{Oldest: state.Oldest, Bytes: state.OutboxBytes, Retention: r.retention}
	return status
}

// addUpstreams fills in Following and, for a node that is not the master, Leader. It returns
// why an upstream makes the node unhealthy, or nil.
func (r *statusReporter) addUpstreams(status *Status, view *roleView) (problem error) {
	for _, u := range view.upstreams {
		shown := r.findings.statusOf(u)
		status.Following = append(status.Following, shown)
		if view.role == RoleMaster {
			continue // A mirror that is cut off from its peers still does its job.
		}

		// An upstream that is stuck may have heard of its master long ago, so it names no
		// leader. This uses the upstream's own state, which a fault of the store hides in shown.
		ownState := u.Status().State
		stuck := ownState == sink.Disconnected || ownState == sink.OutOfSync
		if !stuck && shown.Master != status.Address {
			status.Leader = cmp.Or(shown.Master, status.Leader)
		}

		if shown.State != sink.Sync && problem == nil {
			problem = errors.New(string(shown.State) + ": " + shown.Reason)
		}
	}
	return problem
}

// Info returns the status in the form that `info`, INFO, ROLE and SENTINEL report.
func (r *statusReporter) Info() servercmd.NodeInfo {
	status := r.current()
	info := servercmd.NodeInfo{
		Version:  status.Version,
		Role:     string(status.Role),
		Feed:     feedName(r.feeds.home()),
		Leader:   status.Leader,
		MinSeq:   status.Outbox.Oldest.Seq,
		MaxSeq:   status.Position.Seq,
		Capacity: status.Outbox.Retention,
	}

	for _, s := range status.Sinks {
		follower := servercmd.ReplicationStatus{
			ID:      s.Name,
			Replica: s.Kind == kindReplica,
			Mirror:  s.Kind == kindMirror,
			State:   s.State,
			LastSeq: s.Position.Seq,
		}
		if follower.Replica || follower.Mirror {
			follower.Addr = s.Name // A node names itself by its client port.
		}
		info.Sinks = append(info.Sinks, follower)
	}

	for _, followed := range status.Following {
		info.Following = append(info.Following, servercmd.ReplicationStatus{
			ID:        followed.Feed,
			Addr:      followed.Source,
			Mirror:    followed.Kind == kindMirror,
			State:     string(followed.State),
			LastSeq:   followed.Position.Seq,
			CopyCount: followed.Copy.Rows,
			SyncCount: followed.Changes,
		})
	}
	return info
}
