package daemon

import (
	"context"
	"sync/atomic"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// replicaTarget lets a sink write to the store of a replica. It implements sink.Target,
// sink.Scanner and sink.Prober.
//
// The store takes a new incarnation whenever it may have gone back in time, for example when it
// is reopened after a failed write. The target then refuses batches and fails its probe, until
// the sink has read the checkpoint again.
type replicaTarget struct {
	store     *engine.Engine
	roleStore *roleStore
	salvager  salvager

	// started says that the sink has read the checkpoint at least once.
	started bool
	// master is the node that is stored as the followed one, or 0 if that is not known.
	master binlog.NodeID
	// incarnation is the one in which the store had the checkpoint that the sink knows.
	incarnation atomic.Uint64
}

func (t *replicaTarget) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	state := t.store.State()
	t.incarnation.Store(uint64(state.Incarnation))
	t.master = 0 // The record of it may have been lost too.

	// An error from the first call would end the sink, which must outlast a full disk.
	// The sink retries later calls.
	if !t.started {
		t.started = true
		return state.Checkpoint, nil
	}
	return state.Checkpoint, t.store.WriteError()
}

func (t *replicaTarget) Apply(_ context.Context, batch binlog.Batch) error {
	if batch.Reset {
		if err := t.salvager.saveUnpublished(batch); err != nil {
			return err
		}
	}
	if master := masterOf(batch); master != 0 && master != t.master {
		if err := t.roleStore.saveFollowed(master); err != nil {
			return err
		}
		t.master = master
	}

	incarnation, err := t.store.ApplyIn(engine.Incarnation(t.incarnation.Load()), batch)
	if err == nil {
		t.incarnation.Store(uint64(incarnation))
	}
	return err
}

func (t *replicaTarget) Scan(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
	_, err := t.store.ScanAll(after, visit)
	return err
}

func (t *replicaTarget) Probe(context.Context) error { return t.checkIncarnation() }

func (t *replicaTarget) checkIncarnation() error {
	return t.store.State().RequireIncarnation(engine.Incarnation(t.incarnation.Load()))
}

// masterOf returns the node that a batch's latest data came from, or 0 if that is not known.
func masterOf(batch binlog.Batch) binlog.NodeID {
	if n := len(batch.Commits); n > 0 {
		return batch.Commits[n-1].Node
	}
	return batch.Node
}
