package source

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	// A sink that is silent shows as disconnected, and later not at all.
	sinkSilentAfter  = 5 * time.Second
	sinkExpiresAfter = 10 * time.Minute
	maxSinks         = 1024
	// sinksKnownAfter lets a sink reconnect to a restarted broker, and report twice.
	sinksKnownAfter = 2 * time.Second
	// reportRequestInterval is how often a WAIT renews its call for prompt reports.
	reportRequestInterval = 250 * time.Millisecond
)

// SinkStatus is what one of a feed's sinks last said of itself.
type SinkStatus struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Kind is "replica", "mirror", or what a consumer calls itself.
	Kind       string          `json:"kind"`
	State      string          `json:"state"`
	Reason     string          `json:"reason"`
	Position   binlog.Position `json:"position"`
	LagChanges uint64          `json:"lag_changes"`
	LagSeconds float64         `json:"lag_seconds"`
	// CopyProgress runs from 0 to 1.
	CopyProgress   float64 `json:"copy_progress"`
	OutOfSyncCount uint64  `json:"out_of_sync_count"`
	// Level is the highest level that the sink and all behind it read. If one behind
	// it reads less than the sink itself, LevelReason names that one.
	Level       binlog.Level `json:"level"`
	LevelReason string       `json:"level_reason,omitempty"`
	// Silent says that the sink has stopped reporting.
	Silent bool `json:"silent,omitempty"`
}

type sinkReport struct {
	wire.SinkReport
	receivedAt time.Time
}

// sinkRegistry is the sinks that have reported.
type sinkRegistry struct {
	mu                 sync.Mutex
	reports            map[string]sinkReport
	reportsRequestedAt time.Time
	signal
}

func (r *sinkRegistry) record(report wire.SinkReport, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reports == nil {
		r.reports = map[string]sinkReport{}
	}
	_, known := r.reports[report.ID]
	if !known {
		// A sink that has restarted under a new id takes the place of its old self.
		maps.DeleteFunc(r.reports, func(_ string, s sinkReport) bool {
			silent := now.Sub(s.receivedAt)
			return silent > sinkExpiresAfter || silent > 2*heartbeatInterval && s.Name == report.Name && s.Kind == report.Kind
		})
	}
	if report.Gone {
		delete(r.reports, report.ID)
	} else if known || len(r.reports) < maxSinks {
		r.reports[report.ID] = sinkReport{report, now}
	}
	r.notify()
}

// Sinks returns the feed's sinks, by name.
func (s *Source) Sinks() []SinkStatus {
	store, _ := s.config.Log.Watch()
	s.sinks.mu.Lock()
	defer s.sinks.mu.Unlock()
	list := []SinkStatus{}
	for _, r := range s.sinks.reports {
		silent := time.Since(r.receivedAt)
		status := SinkStatus{
			ID: r.ID, Name: r.Name, Kind: r.Kind, State: r.State, Reason: r.Reason,
			Position: r.Position, LagChanges: changesBehind(r.Position, store.Position), LagSeconds: r.LagSeconds,
			CopyProgress: r.Progress, OutOfSyncCount: r.Gaps,
			Level: r.Level, LevelReason: r.LevelReason, Silent: silent > sinkSilentAfter,
		}
		if status.Silent {
			status.State, status.Reason = "DISCONNECTED", fmt.Sprintf("no report for %v", silent.Round(time.Second))
			if status.LagChanges > 0 {
				status.LagSeconds += silent.Seconds()
			}
		}
		if silent <= sinkExpiresAfter {
			list = append(list, status)
		}
	}
	slices.SortFunc(list, func(a, b SinkStatus) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return list
}

// SinksKnown reports whether the source has been publishing for long enough that
// Sinks lists every live sink.
func (s *Source) SinksKnown() bool {
	publishing := s.Status().State == Publishing
	s.mu.Lock()
	defer s.mu.Unlock()
	return publishing && time.Since(s.phaseSince) >= sinksKnownAfter
}

// WaitReplicas returns once n sinks of the kind "replica" have applied the
// store's position p, or when ctx or Run ends. It returns how many have.
func (s *Source) WaitReplicas(ctx context.Context, p binlog.Position, n int) int {
	for {
		store, _ := s.config.Log.Watch()
		have, changed, urge := s.sinks.countReplicas(store, p)
		if have >= n || ctx.Err() != nil {
			return have
		}
		if urge {
			s.sendHeartbeat(true)
		}
		select {
		case <-changed:
		case <-time.After(reportRequestInterval):
		case <-s.ended:
			return have
		case <-ctx.Done():
		}
	}
}

func (r *sinkRegistry) countReplicas(store State, p binlog.Position) (have int, changed <-chan struct{}, urge bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.reports {
		applied := p == binlog.Position{} || store.covers(s.Position, p)
		sound := s.Complete && s.State != "OUT_OF_SYNC"
		if s.Kind == "replica" && sound && applied && time.Since(s.receivedAt) <= sinkSilentAfter {
			have++
		}
	}
	if urge = time.Since(r.reportsRequestedAt) >= reportRequestInterval; urge {
		r.reportsRequestedAt = time.Now()
	}
	return have, r.wait(), urge
}
