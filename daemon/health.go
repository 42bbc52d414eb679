package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// proofTime is how long a master with --ack stream stays healthy after the stream
// last showed that the feed is its own. A promote waits at least as long for it.
const proofTime = askTime

var errChangingRole = errors.New("this node is starting, or changing its role: try again in a moment")

// inTransit returns an error while the node is between two roles. It then follows
// nothing and leads nothing, so it knows nothing of the newest data.
func (d *duty) inTransit() error {
	if d.ending || d.role != RoleMaster && len(d.links) == 0 {
		return errChangingRole
	}
	return nil
}

// unproven returns why the node lacks recent evidence that it still has its role, or
// nil. It does not judge links, which have evidence of their own.
func (n *Node) unproven(d *duty) error {
	if err := d.inTransit(); err != nil || d.role != RoleMaster {
		return err
	}
	// This covers the lease, and a master that its feed has refused or fenced.
	if err := n.admitWrite(d); err != nil {
		return err
	}
	// With another --ack a master takes writes without NATS, which is its job.
	if n.config.Ack == AckStream && time.Since(d.source.LastConfirmed()) > proofTime {
		reason := cmp.Or(d.source.Status().Reason, "check its link to NATS")
		return fmt.Errorf("the stream has not confirmed for %v that this node is still its master: %s", proofTime, reason)
	}
	return nil
}

// Catchup returns once the node has all that its master, upstream or mirrors had
// committed at the call. A master first makes sure that no other node has taken
// its feed. It fails on a node whose data is known to be wrong.
func (n *Node) Catchup(ctx context.Context) error {
	d := n.duty.Load()
	if err := cmp.Or(d.inTransit(), n.flaw()); err != nil {
		return fmt.Errorf("not caught up: %w", err)
	}
	if d.role == RoleMaster {
		if err := n.admitWrite(d); err != nil {
			return fmt.Errorf("not caught up: %w", err)
		}
		if err := d.source.ConfirmWriter(ctx); err != nil {
			return fmt.Errorf("not caught up: NATS has not confirmed that this node is still the master: %w", err)
		}
	}
	for _, l := range d.links {
		if err := l.Catchup(ctx); err != nil {
			return err
		}
	}
	return nil
}
