package broker

import (
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// resignTime bounds the wait for other servers, which may all be gone.
const resignTime = 500 * time.Millisecond

// Resign has other servers of the cluster lead these streams, and returns once
// they do. Close alone would leave the streams without a leader for a while.
func (b *Broker) Resign(streams ...string) {
	deadline := time.Now().Add(resignTime)
	for b.server.JetStreamIsClustered() && b.pushLeaders(streams) && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
	}
}

// pushLeaders steps down from those of the streams that this server leads, and
// reports whether any has no leader elsewhere yet.
func (b *Broker) pushLeaders(streams []string) (pending bool) {
	info, err := b.server.Jsz(&server.JSzOptions{Accounts: true, Streams: true})
	if err != nil {
		return false
	}
	for _, account := range info.AccountDetails {
		for _, s := range account.Streams {
			if !slices.Contains(streams, s.Name) || s.Cluster == nil || s.Cluster.RaftGroup == "" {
				continue
			}
			if s.Cluster.Leader == b.server.Name() {
				_ = b.server.JetStreamStepdownStream(account.Id, s.Name) // the next look tells
			}
			pending = pending || s.Cluster.Leader == "" || s.Cluster.Leader == b.server.Name()
		}
	}
	return pending
}
