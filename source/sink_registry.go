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
	"github.com/ssdbjet/ssdbjet/internal/base/notify"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file keeps the latest report of each sink. The reports serve the source's status,
// and callers who wait for replicas.

const (
	// A sink that stops reporting is shown as disconnected after sinkSilentAfter, and is
	// dropped after sinkExpiresAfter.
	sinkSilentAfter  = 5 * time.Second
	sinkExpiresAfter = 10 * time.Minute
	// sinkReplacedAfter is how long a sink must have been silent for a new one with the
	// same name and kind to take its place.
	sinkReplacedAfter = 2 * heartbeatInterval
	maxSinks          = 1024
	// sinksKnownAfter is long enough for a sink to reconnect to a restarted broker, and
	// to report twice.
	sinksKnownAfter = 2 * time.Second
	// reportRequestInterval is how often WaitReplicas renews its request for frequent reports.
	reportRequestInterval = 250 * time.Millisecond
)

// SinkStatus is what one of a feed's sinks last reported about itself.
type SinkStatus struct {
	// ID and Name are those of the sink's sink.Config.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Kind is "replica", "mirror", or what a consumer calls itself.
	Kind string `json:"kind"`
	// State is a sink.State, and Reason says why it is not SYNC.
	State  string `json:"state"`
	Reason string `json:"reason"`
	// Position is how far the sink has applied the feed.
	Position binlog.Position `json:"position"`
	// LagChanges is how many changes the store is ahead of Position, and LagSeconds for how long.
	LagChanges uint64  `json:"lag_changes"`
	LagSeconds float64 `json:"lag_seconds"`
	// CopyProgress runs from 0 to 1.
	CopyProgress float64 `json:"copy_progress"`
	// OutOfSyncCount is how many gaps the sink has met.
	OutOfSyncCount uint64 `json:"out_of_sync_count"`
	// Level is the highest format level that the sink and all who follow it can read. If
	// one of those followers reads less than the sink itself, LevelReason names it.
	Level       binlog.Level `json:"level"`
	LevelReason string       `json:"level_reason,omitempty"`
	// Silent says that the sink has stopped reporting.
	Silent bool `json:"silent,omitempty"`
}

// sinkRegistry holds the latest report of each sink.
type sinkRegistry struct {
	mu                 sync.Mutex
	changed            notify.Broadcast
	reports            map[string]sinkReport // The key is the sink's id.
	reportsRequestedAt time.Time
}

type sinkReport struct {
	wire.SinkReport
	receivedAt time.Time
}

func (r *sinkRegistry) record(report wire.SinkReport, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reports == nil {
		r.reports = map[string]sinkReport{}
	}

	_, known := r.reports[report.ID]
	if !known {
		// A sink that has restarted has a new id, so its old entry is found by its name.
		maps.DeleteFunc(r.reports, func(_ string, old sinkReport) bool {
			silence := now.Sub(old.receivedAt)
			replaced := silence > sinkReplacedAfter && old.Name == report.Name && old.Kind == report.Kind
			return replaced || silence > sinkExpiresAfter
		})
	}

	if report.Stopped {
		delete(r.reports, report.ID)
	} else if known || len(r.reports) < maxSinks {
		r.reports[report.ID] = sinkReport{report, now}
	}
	r.changed.Notify()
}

// Sinks returns the status of the feed's sinks, sorted by name.
func (s *Source) Sinks() []SinkStatus {
	head := s.storeState().Position
	s.sinks.mu.Lock()
	defer s.sinks.mu.Unlock()

	list := []SinkStatus{}
	for _, report := range s.sinks.reports {
		if silence := time.Since(report.receivedAt); silence <= sinkExpiresAfter {
			list = append(list, report.status(head, silence))
		}
	}
	slices.SortFunc(list, func(a, b SinkStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return list
}

// status describes the sink, for a store at head and a report that is as old as silence.
func (r sinkReport) status(head binlog.Position, silence time.Duration) SinkStatus {
	status := SinkStatus{
		ID:             r.ID,
		Name:           r.Name,
		Kind:           r.Kind,
		State:          r.State,
		Reason:         r.Reason,
		Position:       r.Position,
		LagChanges:     changesBehind(r.Position, head),
		LagSeconds:     r.LagSeconds,
		CopyProgress:   r.Progress,
		OutOfSyncCount: r.Gaps,
		Level:          r.Level,
		LevelReason:    r.LevelReason,
		Silent:         silence > sinkSilentAfter,
	}
	if status.Silent {
		status.State = "DISCONNECTED"
		status.Reason = fmt.Sprintf("no report for %v", silence.Round(time.Second))
		if status.LagChanges > 0 {
			status.LagSeconds += silence.Seconds()
		}
	}
	return status
}

// SinksKnown reports whether the source has been publishing for long enough that
// Sinks lists every live sink.
func (s *Source) SinksKnown() bool {
	isPublishing := s.Status().State == Publishing
	s.mu.Lock()
	defer s.mu.Unlock()
	return isPublishing && time.Since(s.phaseSince) >= sinksKnownAfter
}

// WaitReplicas returns once n sinks of the kind "replica" have applied the
// store's position p, or when ctx or Run ends. It returns how many have.
func (s *Source) WaitReplicas(ctx context.Context, p binlog.Position, n int) int {
	for {
		count, changed, requestReports := s.sinks.countReplicas(s.storeState(), p)
		if count >= n || ctx.Err() != nil {
			return count
		}
		if requestReports {
			s.sendHeartbeat(true)
		}

		select {
		case <-changed:
		case <-time.After(reportRequestInterval):
		case <-s.ended:
			return count
		case <-ctx.Done():
		}
	}
}

// countReplicas counts the live replicas that have applied p, and returns a channel that
// the next report closes. requestReports is true for one caller in each
// reportRequestInterval, so that many waiting clients do not flood the sinks with heartbeats.
func (r *sinkRegistry) countReplicas(
	store State, p binlog.Position,
) (count int, changed <-chan struct{}, requestReports bool) {
	r.mu.Lock()
	defer r.mu.Unlock()

	for _, report := range r.reports {
		applied := p == binlog.Position{} || store.covers(report.Position, p)
		healthy := report.Complete && report.State != "OUT_OF_SYNC"
		if report.Kind == "replica" && healthy && applied && time.Since(report.receivedAt) <= sinkSilentAfter {
			count++
		}
	}

	requestReports = time.Since(r.reportsRequestedAt) >= reportRequestInterval
	if requestReports {
		r.reportsRequestedAt = time.Now()
	}
	return count, r.changed.Changed(), requestReports
}
