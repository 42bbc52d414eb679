package source

import (
	"context"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has what a store must provide in order to be published.

// Log is a store together with its log of commits. Its methods are called concurrently.
type Log interface {
	// Watch returns the store's state, and a channel that is closed once that state is outdated.
	Watch() (State, <-chan struct{})
	// Read returns the commits that follow the position after, each encoded by
	// binlog.Commit.Append. It returns at least one if there is any, and up to about
	// limit bytes. It returns ErrTrimmed if the log lacks the position.
	Read(after binlog.Position, limit int) ([][]byte, error)
	// Scan visits the rows and tombstones above after in key order, until visit
	// returns false. They come from one snapshot, whose state Scan returns.
	Scan(after binlog.Key, visit func(binlog.Row) bool) (State, error)
	// Progress estimates how much of the store lies up to cursor, from 0 to 1.
	Progress(cursor binlog.Key) float64
}

// Leader is a store that takes writes when its source lets it.
type Leader interface {
	// Replay stores and logs commits that continue from the store's position.
	Replay([]binlog.Commit) error
	// Lead opens the term's epoch with an empty commit, and begins to take writes.
	// A source that is Strict and Prompt may also call it on a store that already leads,
	// to move the store's position past a commit that the stream lacks.
	Lead(Term) error
	// StepDown stops taking writes.
	StepDown()
}

// Term describes a period in which a store is the writer of its dataset.
type Term struct {
	// Dataset is the store's own, or a new one if it has none.
	Dataset binlog.DatasetID
	// Epoch is new for each term.
	Epoch binlog.Epoch
	// Rewound says that the feed has commits of this store that the store has lost for
	// good, as it does after a restore from an older backup.
	Rewound bool
}

// Upstream is what a relay or a sidecar follows.
type Upstream interface {
	// Trouble says why the store may be out of date, or returns "".
	Trouble() string
	// Catchup returns once the store has all that was committed upstream before the call.
	Catchup(context.Context) error
}

// State is what a source needs to know about its store at one moment.
type State struct {
	// Checkpoint says which data the store holds. While it is not complete,
	// nothing is published or copied. A store that changes rows outside its log
	// must take a new Edition, which makes every sink copy again.
	binlog.Checkpoint
	// History lists the epochs that led to Position.
	History binlog.History
	// Node is the id of the node that has the store.
	Node binlog.NodeID
	// Oldest is where the log begins. It has every commit from there to Position.
	Oldest binlog.Position
	// CommitTime is the Time of the latest commit.
	CommitTime int64
}

// contains reports whether the store has ever been at p.
func (s State) contains(p binlog.Position) bool { return s.History.Contains(p, s.Position) }

func (s State) hasEpoch(epoch binlog.Epoch) bool { return s.epochIndex(epoch) >= 0 }

// epochIndex returns the epoch's place in the store's history, or -1.
func (s State) epochIndex(epoch binlog.Epoch) int {
	return slices.IndexFunc(s.History, func(start binlog.Position) bool { return start.Epoch == epoch })
}

// covers reports whether whoever is at reached has also been at p. Epochs have no
// order of their own, so positions in different epochs are compared by the history.
func (s State) covers(reached, p binlog.Position) bool {
	if reached.Epoch == p.Epoch {
		return reached.Seq >= p.Seq
	}
	return s.contains(p) && s.epochIndex(reached.Epoch) > s.epochIndex(p.Epoch)
}

// changesBehind returns how many changes lie between p and head, or 0 if p is further on.
func changesBehind(p, head binlog.Position) uint64 { return head.Seq - min(head.Seq, p.Seq) }
