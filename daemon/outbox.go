package daemon

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// outbox implements source.Log with the engine. It gives a source the commits to publish, and
// the rows for a COPY. The two packages do not know each other, so it translates their types.
type outbox struct {
	store *engine.Engine
	// relay says that the source is a relay's, whose feed has an edition of its own.
	relay bool
}

func (o outbox) sourceState(s engine.State) source.State {
	if o.relay {
		s.Edition = s.RelayEdition
	}
	return source.State{
		Checkpoint: s.Checkpoint,
		History:    s.History,
		Node:       s.Node,
		Oldest:     s.Oldest,
		CommitTime: s.CommitTime,
	}
}

func (o outbox) Watch() (source.State, <-chan struct{}) {
	state, outdated := o.store.Watch()
	return o.sourceState(state), outdated
}

func (o outbox) Read(after binlog.Position, limit int) ([][]byte, error) {
	records, err := o.store.ReadLog(after, limit)
	if errors.Is(err, engine.ErrTrimmed) {
		err = source.ErrTrimmed
	}
	return records, err
}

// Scan refuses to read a store that has lost writes, so that no COPY spreads the loss.
func (o outbox) Scan(after binlog.Key, visit func(binlog.Row) bool) (source.State, error) {
	if err := o.store.CheckLostWrites(); err != nil {
		return source.State{}, err
	}
	state, err := o.store.ScanAll(after, visit)
	if err != nil {
		return source.State{}, err
	}
	return o.sourceState(state), nil
}

func (o outbox) Progress(cursor binlog.Key) float64 { return scanProgress(o.store, cursor) }

// scanProgress estimates how much of the store lies up to cursor, from 0 to 1.
func scanProgress(store *engine.Engine, cursor binlog.Key) float64 {
	done, doneErr := store.DiskSize(nil, cursor)
	total, totalErr := store.DiskSize(nil, binlog.EndKey())
	if doneErr != nil || totalErr != nil || total == 0 {
		return 0
	}
	return min(1, float64(done)/float64(total))
}
