package engine

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Incarnation names a span of time in which the store has only moved forward.
//
// The store draws a new one whenever it may lack something that it once held:
// each time that it is opened, when it is reopened after a failed write, and when
// a COPY begins. Every open counts, because a folder that was put back from a
// snapshot looks exactly like one that was closed a moment ago.
//
// Whoever keeps a fact about the store in memory, such as how far it has applied a
// feed, keeps the incarnation with it. When the two differ, the fact must be read
// from the store again.
type Incarnation uint64

// ErrNewIncarnation says that the store may have lost writes since the caller read it.
var ErrNewIncarnation = errors.New("the store was reopened and may lack its latest writes: replication goes on by itself from what it holds")

// newIncarnation begins an incarnation. It also draws a new author of
// tallies: a mirror may hold a later state of the old author's tally, and
// counting on from an earlier state would replace those increments.
func (s *State) newIncarnation() {
	s.Incarnation = randomID[Incarnation]()
	s.author = randomID[binlog.NodeID]()
}

// RequireIncarnation returns ErrNewIncarnation unless the store is in incarnation id.
func (s State) RequireIncarnation(id Incarnation) error {
	if s.Incarnation != id {
		return ErrNewIncarnation
	}
	return nil
}

// RequireIncarnation returns ErrNewIncarnation unless the store is in incarnation
// id. A write that builds on an earlier read calls it first.
func (tx *Tx) RequireIncarnation(id Incarnation) error { return tx.state.RequireIncarnation(id) }
