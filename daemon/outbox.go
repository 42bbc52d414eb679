package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// flushTime is how long a stop waits for the outbox to be published.
const flushTime = 5 * time.Second

// sourceConfig returns what every source of this node has in common.
func (n *Node) sourceConfig(url string) source.Config {
	return source.Config{
		Feed: url, NATS: n.natsOptions(url), Log: outbox{store: n.store}, Address: n.advertised(), Logger: n.log,
		Retention: n.config.streamRetention, Replicas: n.config.StreamReplicas, CopySpeed: n.config.SyncSpeed,
		Peers: n.describePeers,
	}
}

// flush gives a source that is about to stop the time to publish what is left.
func (n *Node) flush(src *source.Source) {
	if src.Status().State == source.Publishing {
		ctx, cancel := context.WithTimeout(context.Background(), flushTime)
		defer cancel()
		_ = src.Flush(ctx) // the status below tells
	}
	if s := src.Status(); s.Unpublished > 0 && s.State != source.Waiting {
		n.log.Warn("stopping with changes that the feed may lack; they stay in the outbox", "feed", s.Feed)
	}
}

// outbox is the engine as a source.Log.
type outbox struct {
	store *engine.Engine
	relay bool
}

func (o outbox) state(s engine.State) source.State {
	if o.relay {
		s.Edition = s.RelayEdition
	}
	return source.State{Checkpoint: s.Checkpoint, History: s.History, Node: s.Node, Oldest: s.Oldest, CommitTime: s.CommitTime}
}

func (o outbox) Watch() (source.State, <-chan struct{}) {
	s, outdated := o.store.Watch()
	return o.state(s), outdated
}

func (o outbox) Read(after binlog.Position, limit int) ([][]byte, error) {
	records, err := o.store.ReadLog(after, limit)
	if errors.Is(err, engine.ErrTrimmed) {
		err = source.ErrTrimmed
	}
	return records, err
}

func (o outbox) Scan(after binlog.Key, visit func(binlog.Row) bool) (s source.State, err error) {
	if err := o.store.LostWrites(); err != nil {
		return s, err
	}
	state, err := o.store.ScanAll(after, visit)
	if err != nil {
		return s, err
	}
	return o.state(state), nil
}

func (o outbox) Progress(cursor binlog.Key) float64 {
	done, err := o.store.DiskSize(nil, cursor)
	all, allErr := o.store.DiskSize(nil, binlog.EndKey())
	if err != nil || allErr != nil || all == 0 {
		return 0
	}
	return min(1, float64(done)/float64(all))
}
