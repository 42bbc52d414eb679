package daemon

import (
	"context"
	"errors"
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

var errWholeCopy = errors.New("this node holds a whole copy of its SSDB: `ssdbjet promote` ends the link and keeps the data, and needs --force if SSDB is away")

func isNoOne(args []string) bool {
	return len(args) == 2 && strings.EqualFold(args[0], "no") && strings.EqualFold(args[1], "one")
}

// undoSlaveof makes a sidecar whose first COPY has not ended the empty master
// that it was before slaveof.
func (c clientSide) undoSlaveof(ctx context.Context) error {
	c.promoting.Lock()
	defer c.promoting.Unlock()
	role := c.duty.Load().role
	if role == RoleMaster {
		return nil
	}
	if role != RoleSidecar {
		return errors.New("this node follows a feed, not an SSDB: `ssdbjet promote` makes it the master")
	}
	progress, err := sidecar.ReadProgress(c.store)
	switch {
	case err != nil:
		return err
	case progress.Complete:
		return errWholeCopy
	case c.config.Upstream != "":
		return errors.New("--upstream, or slaveof in the config file, makes this node a sidecar: for a master, start it without that in an empty --dir")
	}
	upstream, err := c.upstream()
	if err != nil {
		return err
	}
	outcome := make(chan error, 1)
	c.roles.recast(func(context.Context) (roleFunc, error) {
		if err := c.discardFirstCopy(); err != nil {
			outcome <- err
			return c.sidecar(upstream), nil
		}
		return c.master(office{outcome: outcome}), nil
	})
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// discardFirstCopy removes all that slaveof has stored. Its last write ends the
// link, so a node that is interrupted before that is still a sidecar.
func (n *Node) discardFirstCopy() error {
	progress, err := sidecar.ReadProgress(n.store)
	if err != nil {
		return err
	}
	if progress.Complete {
		return errWholeCopy // the COPY has ended this very moment
	}
	if _, err := n.store.Lead(engine.LeadOptions{KeepExpired: true}); err != nil {
		return err
	}
	defer n.store.StepDown()
	if progress.Started() {
		if err := sidecar.DiscardPartialCopy(n.store); err != nil {
			return err
		}
	}
	_, err = n.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(slaveofNoteName, nil)
		sidecar.ResetProgress(tx)
		// No sink is to see the rows that came and went.
		tx.DropOutbox()
		return nil
	})
	return err
}
