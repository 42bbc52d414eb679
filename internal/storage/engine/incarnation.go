package engine

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Incarnation identifies a period during which the store has only moved forward.
//
// The store picks a new incarnation whenever it may lack something that it once held:
// each time that it is opened, when it is reopened after a failed write, and when a COPY
// begins. Every open counts, because a folder that was restored from a disk snapshot
// looks exactly like one that was closed a moment ago.
//
// Code that keeps a fact about the store in memory, such as how far it has applied a
// feed, keeps the incarnation with it. When the store's incarnation differs from that
// one, the fact must be read from the store again.
type Incarnation uint64

// ErrNewIncarnation says that the store may have lost writes since the caller read it.
var ErrNewIncarnation = errors.New("the store was reopened and may lack its latest writes: " +
	"replication goes on by itself from what it holds")

// newIncarnation begins an incarnation. It also picks a new author for tallies. A peer
// may hold a later version of the old author's tally than this store does now. If this
// store counted on from its earlier version, it would replace the peer's increments.
func (s *State) newIncarnation() {
	s.Incarnation = randomID[Incarnation]()
	s.author = randomID[binlog.NodeID]()
}

// RequireIncarnation returns ErrNewIncarnation unless the store is in the incarnation id.
func (s State) RequireIncarnation(id Incarnation) error {
	if s.Incarnation != id {
		return ErrNewIncarnation
	}
	return nil
}

// RequireIncarnation returns ErrNewIncarnation unless the store is in the incarnation
// id. A write that depends on an earlier read calls it first.
func (tx *Tx) RequireIncarnation(id Incarnation) error { return tx.state.RequireIncarnation(id) }
