package daemon

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// A relay is a replica that publishes its log again, to a feed of its own. The relay's source
// belongs to no role. It keeps running when the node is promoted, so that the sinks behind it
// need no change.

// runRelay publishes until ctx ends, and flushes the outbox before it stops.
func runRelay(ctx context.Context, relay *source.Source, log *slog.Logger) error {
	publishing := startTask(relay.Run)
	<-ctx.Done()
	flush(relay, log)
	return publishing.stop()
}

// relayUpstream implements source.Upstream. It tells the relay's sinks how current the relay
// itself is, so that none of them says SYNC behind a relay that is not in SYNC.
type relayUpstream struct {
	view     *currentView
	health   *health
	findings *findings
	address  clientAddress
}

// master returns the address that takes writes, or "" if that is not known.
func (r *relayUpstream) master() string {
	view := r.view.Load()
	switch {
	case r.health.checkRole(view) != nil:
		return ""
	case view.role == RoleReplica:
		return view.upstreams[0].Status().Master
	}
	return r.address.advertised()
}

// Trouble says why the relay's data may be out of date, or returns "".
func (r *relayUpstream) Trouble() string {
	view := r.view.Load()
	if err := r.health.checkRole(view); err != nil {
		return fmt.Sprintf("relay %s says: %v", r.address.advertised(), err)
	}
	for _, u := range view.upstreams {
		if status := r.findings.statusOf(u); status.State != sink.Sync {
			return fmt.Sprintf("relay %s is %s (%s)", r.address.advertised(), status.State, status.Reason)
		}
	}
	return ""
}

func (r *relayUpstream) Catchup(ctx context.Context) error { return r.health.Catchup(ctx) }
