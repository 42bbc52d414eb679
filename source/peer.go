package source

import (
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// Peer is a feed that the master of a mirrored dataset merges into its own. Heartbeats
// carry the list of peers to the master's replicas. A replica that is promoted then
// knows which links it lacks, and how old its data from each peer is.
type Peer struct {
	// Feed is the feed's URL without credentials.
	Feed string
	// Dataset is the dataset in that feed, or 0 if nothing has been merged yet.
	Dataset binlog.DatasetID
	// CaughtUp is when the master last had all of that feed's writes.
	CaughtUp time.Time
}

// peers returns the list for a heartbeat. It is nil if the peers are not known,
// and empty if there are none.
func (s *Source) peers() []wire.Peer {
	if s.config.Peers == nil {
		return nil
	}
	known := s.config.Peers()
	if known == nil {
		return nil
	}
	peers := make([]wire.Peer, len(known))
	for i, p := range known {
		peers[i] = wire.Peer(p)
	}
	return peers
}
