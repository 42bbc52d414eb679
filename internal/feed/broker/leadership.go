package broker

import (
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// resignTime bounds the wait for other servers, which may all be gone.
const resignTime = 500 * time.Millisecond

// TransferLeadership has other servers of the cluster lead these streams, and returns once
// they do. Close alone would leave the streams without a leader for a while.
func (b *Broker) TransferLeadership(streams ...string) {
	s := b.current.Load()
	deadline := time.Now().Add(resignTime)
	for s.JetStreamIsClustered() && s.pushLeaders(streams) && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
	}
}

// pushLeaders steps down from those of the streams that this server leads, and
// reports whether any has no leader elsewhere yet.
func (s *instance) pushLeaders(streams []string) (pending bool) {
	info, err := s.Jsz(&server.JSzOptions{Accounts: true, Streams: true})
	if err != nil {
		return false
	}
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			if !slices.Contains(streams, stream.Name) || stream.Cluster == nil || stream.Cluster.RaftGroup == "" {
				continue
			}
			if stream.Cluster.Leader == s.Name() {
				_ = s.JetStreamStepdownStream(account.Id, stream.Name) // the next look tells
			}
			pending = pending || stream.Cluster.Leader == "" || stream.Cluster.Leader == s.Name()
		}
	}
	return pending
}
