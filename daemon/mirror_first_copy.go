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

// This file keeps clients away from a mirror that has started empty while its peers have data.
// Such a mirror would report rows as missing that exist. It first searches for its peers, and
// then waits for the first COPY from each one that it has reached.

const (
	// peerSearchTime is how long an empty mirror tries to reach a peer before it takes clients
	// without it. A NATS leaf connection needs a moment to come up.
	peerSearchTime = time.Second
	// peerSearchInterval is how often the search checks a link.
	peerSearchInterval = 10 * time.Millisecond
)

var errSearchingPeers = errors.New("this mirror is empty, and is finding out whether its peers have data: " +
	"try again in a moment")

// checkFilled refuses clients while the store may lack rows that its peers have. It is called
// for every command, so it must be cheap.
func (m *mirrorSet) checkFilled() error {
	select {
	case <-m.searched:
	default:
		return errSearchingPeers
	}

	for _, link := range m.links {
		if link.target.InInitialCopy() {
			return fmt.Errorf("this mirror started empty, and takes no clients until its first COPY from %s has ended: "+
				"use another mirror, or restart without that --mirror if the peer is gone for good", link.target.Peer().Feed)
		}
	}
	return nil
}

// prepareSearch decides whether clients must wait for searchPeers.
func (m *mirrorSet) prepareSearch() error {
	m.searched = make(chan struct{})
	return m.store.Read(func(v *engine.View) error {
		m.searching = len(m.links) > 0 && mirror.IsEmpty(v)
		if !m.searching {
			close(m.searched)
		}
		return nil
	})
}

// searchPeers ends the search once every link has begun its COPY or has failed.
func (m *mirrorSet) searchPeers(ctx context.Context) {
	defer close(m.searched)
	began := time.Now()
	for _, link := range m.links {
		for !searchIsOver(link.target.HasMerged(), link.sink.Status().State, time.Since(began)) {
			if !transport.Sleep(ctx, peerSearchInterval) {
				return
			}
		}
	}
}

// searchIsOver reports whether an empty mirror need not wait for a peer any longer.
func searchIsOver(copyBegun bool, state sink.State, waited time.Duration) bool {
	failed := state == sink.Disconnected || state == sink.OutOfSync
	return copyBegun || failed && waited >= peerSearchTime
}
