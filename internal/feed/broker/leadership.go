package broker

import (
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// In a NATS cluster, each replicated stream has a Raft leader. This file moves that
// role to other servers before the broker stops. It has nothing to do with the lease
// that elects a feed's writer.

const (
	// transferTimeout limits the wait for the other servers, which may all be down.
	transferTimeout      = 500 * time.Millisecond
	transferPollInterval = 5 * time.Millisecond
)

// TransferLeadership makes other servers of the cluster lead the named streams, and
// waits a short time until they do. Call it before Close, which by itself would leave
// those streams without a leader for a while.
func (b *Broker) TransferLeadership(streams ...string) {
	s := b.current.Load()
	deadline := time.Now().Add(transferTimeout)
	for s.JetStreamIsClustered() {
		pending := s.stepDown(streams)
		if !pending || !time.Now().Before(deadline) {
			return
		}
		time.Sleep(transferPollInterval)
	}
}

// stepDown gives up each of the named streams that this server leads. It reports
// whether any of them still lacks a leader on another server.
func (s *instance) stepDown(streams []string) (pending bool) {
	info, err := s.Jsz(&server.JSzOptions{Accounts: true, Streams: true})
	if err != nil {
		return false
	}
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			replicated := stream.Cluster != nil && stream.Cluster.RaftGroup != ""
			if !replicated || !slices.Contains(streams, stream.Name) {
				continue
			}
			switch stream.Cluster.Leader {
			case s.Name():
				_ = s.JetStreamStepdownStream(account.Id, stream.Name) // The next call sees whether it worked.
				pending = true
			case "":
				pending = true
			}
		}
	}
	return pending
}
