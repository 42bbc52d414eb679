package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// slaveofCommand runs SSDB's `slaveof` command. It gathers the facts, lets the role machine
// decide, and waits for the role to change.
type slaveofCommand struct {
	store     *engine.Engine
	roles     *roleState
	roleStore *roleStore
	address   clientAddress
}

// Slaveof makes an empty master a sidecar, or gives a sidecar another address or password.
// A node never follows more than one SSDB. `slaveof no one` undoes the command.
func (c *slaveofCommand) Slaveof(ctx context.Context, args []string) error {
	if len(args) == 2 && strings.EqualFold(args[0], "no") && strings.EqualFold(args[1], "one") {
		return c.undo(ctx)
	}
	ssdb, err := parseSlaveof(args)
	if err != nil {
		return err
	}
	return c.follow(ctx, ssdb)
}

// parseSlaveof reads the arguments ID HOST PORT [PASSWORD [LAST_SEQ [LAST_KEY]]].
func parseSlaveof(args []string) (sidecar.Upstream, error) {
	arg := func(i int) string {
		if i < len(args) {
			return args[i]
		}
		return ""
	}
	host := arg(1)
	port := arg(2)
	lastSeq := arg(4)
	lastKey := arg(5)

	ssdb, err := sidecar.ParseUpstream(net.JoinHostPort(host, port))
	if err != nil || port == "" {
		return ssdb, errors.New("slaveof takes ID HOST PORT [PASSWORD], or `no one` to undo it")
	}
	if lastSeq != "" && lastSeq != "0" || lastKey != "" {
		return ssdb, errors.New("slaveof takes no LAST_SEQ or LAST_KEY here: a sidecar keeps its own place")
	}
	ssdb.Password = arg(3)
	return ssdb, nil
}

func (c *slaveofCommand) follow(ctx context.Context, ssdb sidecar.Upstream) error {
	c.roles.commandMu.Lock()
	defer c.roles.commandMu.Unlock()
	machine, view := c.roles.snapshot()
	isSidecar := view.role == RoleSidecar

	current, err := c.roleStore.ssdb()
	if err != nil {
		return err
	}
	if isSidecar && current == ssdb {
		return nil
	}

	var hasRows bool
	if view.role == RoleMaster {
		hasRows, err = sidecar.HasRows(c.store)
	}
	if refusal := machine.CheckSlaveof(role.Role(view.role), hasRows); refusal != nil {
		return refusal
	}
	if err != nil {
		return err
	}
	if c.address.matches(ctx, ssdb.Addr) || c.address.answersAt(ctx, ssdb, c.store.State().Node) {
		return fmt.Errorf("%s is this node itself: name the SSDB that it is to follow", ssdb.Addr)
	}

	if err := c.roleStore.saveSlaveof(ssdb, !isSidecar); err != nil {
		return err
	}
	changed := newOutcome()
	c.roles.send(role.Slaveof{Caller: changed})
	_, err = changed.wait(ctx)
	return err
}

// undo makes a sidecar whose first COPY has not ended the empty master that it was before.
func (c *slaveofCommand) undo(ctx context.Context) (err error) {
	c.roles.commandMu.Lock()
	defer c.roles.commandMu.Unlock()
	machine, view := c.roles.snapshot()

	var progress sidecar.Progress
	if view.role == RoleSidecar {
		progress, err = sidecar.ReadProgress(c.store)
		if err != nil {
			return err
		}
	}
	if undo, err := machine.CheckSlaveofNoOne(role.Role(view.role), progress.Complete); !undo {
		return err
	}

	changed := newOutcome()
	c.roles.send(role.SlaveofNoOne{Caller: changed})
	_, err = changed.wait(ctx)
	return err
}

// discardFirstCopy deletes all that `slaveof` has stored. It deletes the SSDB's address in its
// last write, so a node that crashes before that is still a sidecar when it restarts.
func discardFirstCopy(store *engine.Engine) error {
	progress, err := sidecar.ReadProgress(store)
	if err != nil {
		return err
	}
	if progress.Complete {
		return role.ErrCopyComplete // The COPY ended after the command was checked.
	}

	if _, err := store.Lead(engine.LeadOptions{KeepExpired: true}); err != nil {
		return err
	}
	defer store.StepDown()
	if progress.Started() {
		if err := sidecar.DiscardPartialCopy(store); err != nil {
			return err
		}
	}

	_, err = store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(slaveofRecordName, nil)
		sidecar.ResetProgress(tx)
		// No sink is to see the rows that were copied and then deleted.
		tx.DropOutbox()
		return nil
	})
	return err
}
