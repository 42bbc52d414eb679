package daemon

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
)

// A mirror is a master that also merges the feeds of other masters, its peers. Its subscription
// to one peer is a link. This file opens and runs the links, and package mirror does the merging.

// maxCatchupAttempt is the longest that recordProgress waits for a link to catch up.
const maxCatchupAttempt = 10 * time.Minute

// mirrorOpener opens the links that Config.Mirrors asks for.
type mirrorOpener struct {
	store   *engine.Engine
	feeds   *feeds
	configs *feedConfigs

	tombstoneGrace time.Duration
	maxClockSkew   time.Duration
	recordPeriod   time.Duration
	log            *slog.Logger
}

// mirrorSet holds the links of a master. It has none if the master is not a mirror.
type mirrorSet struct {
	store *engine.Engine
	links []mirrorLink
	// missing is nil unless the master lacks the links of a mirror that it has replaced.
	missing *missingLinks

	// searching says that the store was empty when the links were opened. searched is closed
	// once clients need not wait to learn whether the peers have data.
	searching bool
	searched  chan struct{}

	// recordPeriod is the pause between two attempts to record that a link has caught up, and
	// catchupTimeout bounds each attempt.
	recordPeriod   time.Duration
	catchupTimeout time.Duration
	log            *slog.Logger
}

// open connects to every peer's broker. The caller must close the result.
func (o *mirrorOpener) open() (*mirrorSet, error) {
	m := &mirrorSet{
		store:          o.store,
		recordPeriod:   o.recordPeriod,
		catchupTimeout: min(o.tombstoneGrace/8, maxCatchupAttempt),
		log:            o.log,
	}

	var names []string
	for _, url := range o.feeds.mirrors {
		names = append(names, withoutCredentials(url))
	}
	targets, err := mirror.Open(o.store, names, mirror.Options{
		TombstoneGrace: o.tombstoneGrace,
		MaxClockSkew:   o.maxClockSkew,
		OnReplaced:     m.recopyOthers,
	})
	if err != nil {
		return nil, err
	}

	for i, target := range targets {
		config := o.configs.forSink(o.feeds.mirrors[i], kindMirror, target)
		config.AnyDataset = true // A peer that was wiped has a new dataset.
		follower, err := sink.New(config)
		if err != nil {
			m.close()
			return nil, err
		}
		m.links = append(m.links, mirrorLink{sink: follower, target: target})
	}

	m.missing, err = findMissingLinks(o.store, len(m.links), o.log)
	if err := errors.Join(m.prepareSearch(), err); err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

func (m *mirrorSet) close() {
	for _, link := range m.links {
		_ = link.sink.Close() // Nothing is left to do about a connection that is being given up.
	}
}

// masterView returns the view of a master that has these links.
func (m *mirrorSet) masterView() roleView {
	view := roleView{role: RoleMaster, resync: m.resync, missingLinks: m.missing}
	for _, link := range m.links {
		view.upstreams = append(view.upstreams, link)
	}
	if len(m.links) > 0 {
		view.checkWrite = m.checkFilled
		view.readable = func() bool { return m.checkFilled() == nil }
		view.checkComplete = m.checkFilled
		view.started = m.searched
	}
	return view
}

// run merges the peers' feeds until ctx ends. It always returns nil, because a master goes on
// taking writes without a link that has failed.
func (m *mirrorSet) run(ctx context.Context) error {
	var running sync.WaitGroup
	for _, link := range m.links {
		running.Go(func() {
			if err := link.sink.Run(ctx); err != nil {
				m.log.Error("a link cannot start: restart the node", "error", err)
			}
		})
		running.Go(func() { m.recordProgress(ctx, link) })
	}
	if m.searching {
		running.Go(func() { m.searchPeers(ctx) })
	}

	<-ctx.Done()
	running.Wait()
	return nil
}

// recordProgress keeps recording when a link last had all of its peer's writes. A link that
// has been behind for too long must stop merging: tombstones may have been purged since, and
// deleted rows would come back.
func (m *mirrorSet) recordProgress(ctx context.Context, link mirrorLink) {
	for {
		began := time.Now()
		attempt, cancel := context.WithTimeout(ctx, m.catchupTimeout)
		err := link.Catchup(attempt)
		cancel()
		if err == nil {
			m.recordCaughtUp(link, began)
		}
		if !transport.Sleep(ctx, m.recordPeriod) {
			return
		}
	}
}

// recordCaughtUp ignores its errors. The engine logs a failed write, and the next call repeats it.
func (m *mirrorSet) recordCaughtUp(link mirrorLink, since time.Time) {
	_ = link.target.RecordCaughtUp(since)

	var targets []*mirror.Link
	for _, each := range m.links {
		targets = append(targets, each.target)
	}
	_ = mirror.AllowTallyCompaction(m.store, targets)

	// Once every link has progress of its own, that of a former master is no longer needed.
	allMerged := !slices.ContainsFunc(targets, func(target *mirror.Link) bool { return !target.HasMerged() })
	if allMerged {
		_ = forgetInheritance(m.store)
	}
}

// recopyOthers is called when one link's COPY has replaced the store's rows. That may have
// removed rows that only the other peers have, so every other link copies again.
func (m *mirrorSet) recopyOthers(replacedBy *mirror.Link) {
	for _, link := range m.links {
		if link.target != replacedBy {
			link.target.AllowNextCopy(false)
			link.sink.Resync(sink.ResyncOptions{})
		}
	}
}

func (m *mirrorSet) resync(mode ResyncMode) error {
	hasStopped := func(link mirrorLink) bool { return link.target.StopReason() != nil }
	switch {
	case len(m.links) == 0:
		return errFollowsNothing
	case mode == ResyncReplace:
		// The first peer's rows replace ours. recopyOthers then merges those of the others.
		m.links[0].target.AllowNextCopy(true)
		m.links[0].sink.Resync(sink.ResyncOptions{})
		return nil
	case mode == ResyncPlain && slices.ContainsFunc(m.links, hasStopped):
		return errors.New("a link has been apart for too long: choose `resync --merge` or `resync --replace`; " +
			"status says what each risks")
	}

	for _, link := range m.links {
		if mode == ResyncMerge {
			link.target.AllowNextCopy(false)
		}
		link.sink.Resync(sink.ResyncOptions{})
	}
	return nil
}

// mirrorLink is an upstream of a mirror: the feed of one peer.
type mirrorLink struct {
	sink   *sink.Sink
	target *mirror.Link
}

// Status says OUT_OF_SYNC if the link has stopped merging, or if the store may have lost what
// the link has merged.
func (l mirrorLink) Status() Link {
	status := Link{Status: l.sink.Status(), Kind: kindMirror, Conflicts: l.target.Conflicts()}
	if err := l.target.StopReason(); err != nil {
		status.State = sink.OutOfSync
		status.Reason = err.Error()
	}
	if err := l.target.Probe(context.Background()); err != nil && status.State == sink.Sync {
		status.State = sink.OutOfSync
		status.Reason = err.Error()
	}
	return status
}

func (l mirrorLink) Catchup(ctx context.Context) error { return catchUp(ctx, l.sink, l.target) }
