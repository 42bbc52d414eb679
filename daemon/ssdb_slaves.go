package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/syncserver"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// ssdbSlaves lets real SSDB servers and tools replicate from this node, through SSDB's own
// commands `sync140` and `dump`.
type ssdbSlaves struct {
	server *syncserver.Server
	store  *engine.Engine
	view   *currentView
	// keepsLog says that the store keeps the commits that it applies as a replica. Relays and
	// failover members do.
	keepsLog bool
	log      *slog.Logger
}

// Stream answers `dump` and `sync140`. A slave reads the node's log, so `sync140` needs a
// master, or a replica that keeps a log.
func (s *ssdbSlaves) Stream(ctx context.Context, conn net.Conn, args [][]byte) error {
	role := s.view.Load().role
	canFeedSlave := role == RoleMaster || role == RoleReplica && s.keepsLog
	if string(args[0]) == "sync140" && !canFeedSlave {
		err := fmt.Errorf("this node is a %s, and cannot feed an SSDB slave: attach it to the master", role)
		s.log.Warn("refused sync140", "peer", conn.RemoteAddr(), "reason", err)
		return err
	}
	return s.server.Serve(ctx, conn, args)
}

// asSinks describes the attached slaves in the way that sinks are described. Slaves acknowledge
// nothing, so a slave's position is that of the last change that was sent to it.
func (s *ssdbSlaves) asSinks() (sinks []source.SinkStatus) {
	for _, slave := range s.server.Slaves() {
		newest := s.store.State().Position.Seq
		sinks = append(sinks, source.SinkStatus{
			ID:         slave.Addr,
			Name:       slave.Addr,
			Kind:       "ssdb",
			State:      slave.State,
			Position:   binlog.Position{Seq: slave.Seq},
			LagChanges: newest - min(slave.Seq, newest),
		})
	}
	return sinks
}
