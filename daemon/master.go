package daemon

import (
	"context"

	"github.com/ssdbjet/ssdbjet/internal/replication/role"
)

// masterRunner runs the role of a master that has no lease: it takes writes and publishes
// them. If the node has mirrors, it also merges their writes.
type masterRunner struct {
	writer  *feedWriter
	mirrors *mirrorOpener
	feeds   *feeds
}

// run is the master until ctx ends or the node is fenced.
func (r *masterRunner) run(ctx context.Context, terms role.Terms) (role.Event, error) {
	mirrors, err := r.mirrors.open()
	if err != nil {
		return nil, err
	}
	defer mirrors.close()

	return leadResult(r.writer.lead(ctx, leadOptions{terms: terms, view: mirrors.masterView(), work: mirrors.run}))
}

// findOther asks whether another node writes the home feed. A broker that cannot be reached
// counts as no: a forced master must be able to start without one.
func (r *masterRunner) findOther(ctx context.Context) role.Event {
	conn, err := r.feeds.dial(r.feeds.home(), "promote")
	if err != nil {
		return role.NoMasterFound{}
	}
	defer conn.Close()

	stream, err := conn.OpenStream(ctx)
	if err != nil {
		return role.NoMasterFound{}
	}
	heartbeat, err := findWriter(ctx, conn, stream)
	if err != nil {
		return role.NoMasterFound{}
	}
	return role.MasterFound{Address: heartbeat.Address}
}
