package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
)

// peerSearchTime is how long an empty mirror tries to reach a peer before it takes
// clients without it. A leaf link needs a moment to come up.
const peerSearchTime = time.Second

var errSearchingPeers = errors.New("this mirror is empty, and is finding out whether its peers have data: try again in a moment")

// checkFilled refuses clients while the store may lack rows that its peers have.
// It is called for every command.
func (m *mirrors) checkFilled() error {
	select {
	case <-m.searched:
	default:
		return errSearchingPeers
	}
	for _, p := range m.peers {
		if p.target.InInitialCopy() {
			return fmt.Errorf("this mirror started empty, and takes no clients until its first COPY from %s has ended: use another mirror, or restart without that --mirror if the peer is gone for good", p.target.Peer().Feed)
		}
	}
	return nil
}

// prepareSearch decides whether clients must wait for searchPeers.
func (m *mirrors) prepareSearch() error {
	m.searched = make(chan struct{})
	return m.store.Read(func(v *engine.View) error {
		m.searching = len(m.peers) > 0 && mirror.IsEmpty(v)
		if !m.searching {
			close(m.searched)
		}
		return nil
	})
}

// searchPeers ends the search once every link has begun its COPY or has failed.
func (m *mirrors) searchPeers(ctx context.Context) {
	defer close(m.searched)
	began := time.Now()
	for _, p := range m.peers {
		for !searchIsOver(p.target.HasMerged(), p.Sink.Status().State, time.Since(began)) {
			if !transport.Sleep(ctx, 10*time.Millisecond) {
				return
			}
		}
	}
}

// searchIsOver reports whether an empty mirror need not wait for a peer any longer.
func searchIsOver(begun bool, state sink.State, waited time.Duration) bool {
	failed := state == sink.Disconnected || state == sink.OutOfSync
	return begun || failed && waited >= peerSearchTime
}
