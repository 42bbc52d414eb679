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
	sinkSilent    = 5 * time.Second
	sinkForgotten = 10 * time.Minute
	maxSinks      = 1024
	// sinksKnownAfter lets a sink reconnect to a restarted broker, and report twice.
	sinksKnownAfter = 2 * time.Second
	// eagerEvery is how often a WAIT renews its call for prompt reports.
	eagerEvery = 250 * time.Millisecond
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

type sighting struct {
	wire.SinkReport
	at time.Time
}

// roster is the sinks that have reported.
type roster struct {
	mu    sync.Mutex
	sinks map[string]sighting
	urged time.Time
	signal
}

func (r *roster) note(report wire.SinkReport, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sinks == nil {
		r.sinks = map[string]sighting{}
	}
	_, known := r.sinks[report.ID]
	if !known {
		// A sink that has restarted under a new id takes the place of its old self.
		maps.DeleteFunc(r.sinks, func(_ string, s sighting) bool {
			silent := now.Sub(s.at)
			return silent > sinkForgotten || silent > 2*beatEvery && s.Name == report.Name && s.Kind == report.Kind
		})
	}
	if report.Gone {
		delete(r.sinks, report.ID)
	} else if known || len(r.sinks) < maxSinks {
		r.sinks[report.ID] = sighting{report, now}
	}
	r.notify()
}

// Sinks returns the feed's sinks, by name.
func (s *Source) Sinks() []SinkStatus {
	store, _ := s.config.Log.Watch()
	s.sinks.mu.Lock()
	defer s.sinks.mu.Unlock()
	list := []SinkStatus{}
	for _, r := range s.sinks.sinks {
		silent := time.Since(r.at)
		status := SinkStatus{
			ID: r.ID, Name: r.Name, Kind: r.Kind, State: r.State, Reason: r.Reason,
			Position: r.Position, LagChanges: behind(r.Position, store.Position), LagSeconds: r.LagSeconds,
			CopyProgress: r.Progress, OutOfSyncCount: r.Gaps,
			Level: r.Level, LevelReason: r.LevelReason, Silent: silent > sinkSilent,
		}
		if status.Silent {
			status.State, status.Reason = "DISCONNECTED", fmt.Sprintf("no report for %v", silent.Round(time.Second))
			if status.LagChanges > 0 {
				status.LagSeconds += silent.Seconds()
			}
		}
		if silent <= sinkForgotten {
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
		have, changed, urge := s.sinks.count(store, p)
		if have >= n || ctx.Err() != nil {
			return have
		}
		if urge {
			s.sendBeat(true)
		}
		select {
		case <-changed:
		case <-time.After(eagerEvery):
		case <-s.ended:
			return have
		case <-ctx.Done():
		}
	}
}

func (r *roster) count(store State, p binlog.Position) (have int, changed <-chan struct{}, urge bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sinks {
		applied := p == binlog.Position{} || store.covers(s.Position, p)
		sound := s.Complete && s.State != "OUT_OF_SYNC"
		if s.Kind == "replica" && sound && applied && time.Since(s.at) <= sinkSilent {
			have++
		}
	}
	if urge = time.Since(r.urged) >= eagerEvery; urge {
		r.urged = time.Now()
	}
	return have, r.wait(), urge
}
