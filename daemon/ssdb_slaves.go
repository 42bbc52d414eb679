package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// slaveofNote keeps what `slaveof` was told through a restart.
type slaveofNote struct {
	Version int `json:"version"`
	sidecar.Upstream
}

const slaveofNoteName = engine.NodeMetaPrefix + "slaveof"

// upstream returns the SSDB that the flag names, or else the one that slaveof did.
func (n *Node) upstream() (sidecar.Upstream, error) {
	if n.config.Upstream != "" {
		return sidecar.ParseUpstream(n.config.Upstream)
	}
	note, _, err := loadNote[slaveofNote](n, slaveofNoteName)
	return note.Upstream, err
}

// Slaveof makes an empty master a sidecar, or gives a sidecar another address or
// password. A node never has more than one link.
func (c clientSide) Slaveof(ctx context.Context, args []string) error {
	if isNoOne(args) {
		return c.undoSlaveof(ctx)
	}
	args = append(args, make([]string, 6)...)
	upstream, err := sidecar.ParseUpstream(net.JoinHostPort(args[1], args[2]))
	upstream.Password = args[3]
	if err != nil || args[2] == "" {
		return errors.New("slaveof takes ID HOST PORT [PASSWORD], or `no one` to undo it")
	}
	if args[4] != "" && args[4] != "0" || args[5] != "" {
		return errors.New("slaveof takes no LAST_SEQ or LAST_KEY here: a sidecar keeps its own place")
	}
	c.promoting.Lock()
	defer c.promoting.Unlock()
	role := c.duty.Load().role
	if present, err := c.upstream(); err != nil || role == RoleSidecar && present == upstream {
		return err
	}
	if err := c.mayFollow(role); err != nil {
		return err
	}
	if c.listensAt(ctx, upstream.Addr) || c.answersAt(ctx, upstream) {
		return fmt.Errorf("%s is this node itself: name the SSDB that it is to follow", upstream.Addr)
	}
	note, _ := json.Marshal(slaveofNote{noteVersion, upstream}) // it always encodes
	_, err = c.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(slaveofNoteName, note)
		if role != RoleSidecar {
			sidecar.ResetProgress(tx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	begun := make(chan struct{})
	c.roles.recast(func(ctx context.Context) (roleFunc, error) {
		c.duty.Store(&duty{role: RoleSidecar, readable: func() bool { return false }, admit: func() error { return errors.New("this node is a sidecar") }})
		close(begun)
		return c.sidecar(upstream), nil
	})
	select {
	case <-begun:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// followAgain is the advice for a promoted sidecar that is to follow an SSDB.
const followAgain = "to follow an SSDB again, start a sidecar in an empty --dir; " +
	"or, to give up this node's data, restart it without --upstream and without slaveof in its config, and run flushdb and slaveof"

func (n *Node) mayFollow(role Role) error {
	switch c := n.config; {
	case c.Upstream != "" && role != RoleSidecar:
		return errors.New("this node was promoted, and --upstream has no effect on its folder any more: " + followAgain)
	case c.Upstream != "":
		return errors.New("--upstream, or slaveof in the config file, names this node's SSDB: change it there")
	case role == RoleReplica || c.ReplicaOf != "" || c.Failover || len(c.Mirrors) > 0:
		return errors.New("a replica, mirror or failover node cannot follow an SSDB too: start a sidecar with --upstream")
	case role == RoleSidecar:
		return nil
	}
	held, err := sidecar.HasRows(n.store)
	if held {
		return errors.New("this node holds data, which SSDB's would replace: run flushdb first, or use an empty node")
	}
	return err
}

func (c clientSide) Stream(ctx context.Context, conn net.Conn, args [][]byte) error {
	if role := c.duty.Load().role; string(args[0]) == "sync140" && role != RoleMaster && (role == RoleSidecar || !c.config.engineOptions().Relay) {
		err := fmt.Errorf("this node is a %s, and cannot feed an SSDB slave: attach it to the master", role)
		c.log.Warn("refused sync140", "peer", conn.RemoteAddr(), "reason", err)
		return err
	}
	return c.streams.Serve(ctx, conn, args)
}

// slaves returns the attached SSDB slaves, as sinks. Their seq is what they have
// been sent, since they acknowledge nothing.
func (n *Node) slaves() (sinks []source.SinkStatus) {
	for _, s := range n.streams.Slaves() {
		head := n.store.State().Position.Seq
		sinks = append(sinks, source.SinkStatus{
			ID: s.Addr, Name: s.Addr, Kind: "ssdb", State: s.State, Position: binlog.Position{Seq: s.Seq}, LagChanges: head - min(s.Seq, head),
		})
	}
	return sinks
}
