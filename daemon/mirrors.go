package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/sink"
)

// mirrors is a master's links to its peers.
type mirrors struct {
	*Node
	peers []peer
	ran   bool

	// searching says that the store was empty at the start. searched is closed once
	// clients need not wait to learn whether the peers have data.
	searching bool
	searched  chan struct{}
	// missing says which links of the master before it this one lacks.
	missing atomic.Pointer[error]
}

type peer struct {
	*sink.Sink
	target *mirror.Link
}

func (p peer) Status() Link {
	l := Link{Status: p.Sink.Status(), Kind: "mirror", Conflicts: p.target.Conflicts()}
	if err := p.target.StopReason(); err != nil {
		l.State, l.Reason = sink.OutOfSync, err.Error()
	}
	if err := p.target.Probe(context.Background()); err != nil && l.State == sink.Sync {
		l.State, l.Reason = sink.OutOfSync, err.Error()
	}
	return l
}

func (p peer) Catchup(ctx context.Context) error { return catchUp(ctx, p.Sink, p.target) }

func (n *Node) openMirrors() (*mirrors, error) {
	m := &mirrors{Node: n}
	var names []string
	for _, url := range n.feeds.mirrors {
		names = append(names, printable(url))
	}
	targets, err := mirror.Open(n.store, names, mirror.Options{Grace: n.config.TombstoneGrace, MaxSkew: n.config.MaxClockSkew, Replaced: m.mergeOthers})
	if err != nil {
		return nil, err
	}
	for i, target := range targets {
		config := n.sinkConfig(n.feeds.mirrors[i], "mirror", target)
		config.AnyDataset = true // a peer that was wiped has a new one
		s, err := sink.New(config)
		if err != nil {
			m.close()
			return nil, err
		}
		m.peers = append(m.peers, peer{s, target})
	}
	if err := errors.Join(m.prepareSearch(), m.loadInheritance()); err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// masterDuty returns the duty of a master with these links, which may be none.
func (m *mirrors) masterDuty() duty {
	d := duty{role: RoleMaster, links: m.links(), resync: m.resync}
	if len(m.peers) > 0 {
		d.admit = m.checkFilled
		d.readable = func() bool { return m.checkFilled() == nil }
		d.incomplete = m.checkFilled
		d.started = m.searched
	}
	if m.checkLinks() != nil {
		d.unhealthy = m.checkLinks
		d.promote = m.leadWithoutLinks
	}
	return d
}

// close ends the connections of sinks that never ran.
func (m *mirrors) close() {
	if !m.ran {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = m.run(ended) // it always returns nil
	}
}

func (m *mirrors) links() (links []link) {
	for _, p := range m.peers {
		links = append(links, p)
	}
	return links
}

func (m *mirrors) targets() (targets []*mirror.Link) {
	for _, p := range m.peers {
		targets = append(targets, p.target)
	}
	return targets
}

func (m *mirrors) run(ctx context.Context) error {
	m.ran = true
	var all sync.WaitGroup
	for _, p := range m.peers {
		all.Go(func() {
			if err := p.Run(ctx); err != nil {
				m.log.Error("a link cannot start: restart the node", "error", err)
			}
		})
		all.Go(func() { m.keepTime(ctx, p) })
	}
	if m.searching {
		all.Go(func() { m.searchPeers(ctx) })
	}
	<-ctx.Done()
	all.Wait()
	return nil
}

// keepTime notes when a link was last caught up, for the guard against old data.
func (m *mirrors) keepTime(ctx context.Context, p peer) {
	for {
		began := time.Now()
		attempt, cancel := context.WithTimeout(ctx, min(m.config.TombstoneGrace/8, 10*time.Minute))
		err := p.Catchup(attempt)
		cancel()
		if err == nil {
			// The engine logs a failed write.
			_ = p.target.RecordCaughtUp(began)
			_ = mirror.AllowTallyCompaction(m.store, m.targets())
			if !slices.ContainsFunc(m.peers, func(p peer) bool { return !p.target.HasMerged() }) {
				_ = m.forgetInheritance()
			}
		}
		if !transport.Sleep(ctx, m.config.linkNotePeriod()) {
			return
		}
	}
}

func (m *mirrors) mergeOthers(replaced *mirror.Link) {
	for _, p := range m.peers {
		if p.target != replaced {
			p.target.AllowNextCopy(false)
			p.Resync(sink.ResyncOptions{})
		}
	}
}

func (m *mirrors) resync(mode ResyncMode) error {
	switch {
	case len(m.peers) == 0:
		return errors.New("this master follows nothing: run resync on a replica")
	case mode == ResyncReplace:
		m.peers[0].target.AllowNextCopy(true)
		m.peers[0].Resync(sink.ResyncOptions{})
		return nil
	case mode == ResyncPlain && slices.ContainsFunc(m.peers, func(p peer) bool { return p.target.StopReason() != nil }):
		return errors.New("a link has been apart for too long: choose `resync --merge` or `resync --replace`; status says what each risks")
	}
	for _, p := range m.peers {
		if mode == ResyncMerge {
			p.target.AllowNextCopy(false)
		}
		p.Resync(sink.ResyncOptions{})
	}
	return nil
}
