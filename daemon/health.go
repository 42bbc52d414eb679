package daemon

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// confirmationLifetime is how long a master with --ack stream stays healthy after the stream
// last confirmed that the feed is its own. A `promote` on another node waits at least as long
// for the master to answer, so the old master is unhealthy before the new one leads.
const confirmationLifetime = livenessTimeout

// health decides whether a node can claim to have the newest data. Believing that it is the
// master is not enough, because it may have been deposed without hearing of it.
type health struct {
	store    *engine.Engine
	view     *currentView
	findings *findings
	ack      Ack
}

// checkRole returns why the node lacks recent evidence that it still has its role, or nil. It
// does not look at the upstreams, whose status rests on evidence of their own.
func (h *health) checkRole(view *roleView) error {
	if err := view.checkSettled(); err != nil {
		return err
	}
	if view.role != RoleMaster {
		return nil
	}

	// This covers a lease that has run out, and a master that its feed has refused or fenced.
	if err := view.admitWrite(h.store); err != nil {
		return err
	}
	// With any other --ack, a master is meant to go on taking writes without NATS.
	if h.ack == AckStream && time.Since(view.source.LastConfirmed()) > confirmationLifetime {
		reason := cmp.Or(view.source.Status().Reason, "check its connection to NATS")
		return fmt.Errorf("the stream has not confirmed for %v that this node is still its master: %s",
			confirmationLifetime, reason)
	}
	return nil
}

// Catchup implements Node.Catchup and the `catchup` command.
func (h *health) Catchup(ctx context.Context) error {
	view := h.view.Load()
	if err := cmp.Or(view.checkSettled(), h.findings.wrongData()); err != nil {
		return fmt.Errorf("not caught up: %w", err)
	}

	if view.role == RoleMaster {
		if err := view.admitWrite(h.store); err != nil {
			return fmt.Errorf("not caught up: %w", err)
		}
		if err := view.source.ConfirmWriter(ctx); err != nil {
			return fmt.Errorf("not caught up: NATS has not confirmed that this node is still the master: %w", err)
		}
	}

	for _, u := range view.upstreams {
		if err := u.Catchup(ctx); err != nil {
			return err
		}
	}
	return nil
}
