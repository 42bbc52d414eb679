// This file has the node that the tests give to the server.

package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
)

// fakeNode implements command.Node in place of the daemon. A test may change the
// atomic fields at any time, but must set the hooks before the server starts.
type fakeNode struct {
	refuseReads, refuseWrites atomic.Bool
	// acks counts the calls of Acknowledge.
	acks atomic.Int64
	info atomic.Pointer[servercmd.NodeInfo]

	// Each hook implements the method of the same name.
	acknowledge func(context.Context, binlog.Position) error
	wait        func(context.Context, binlog.Position, int) int
	admin       func(context.Context, []string, func([]byte) error) ([]byte, error)
	stream      func(context.Context, net.Conn, [][]byte) error
}

func (n *fakeNode) AdmitRead() error {
	if n.refuseReads.Load() {
		return errors.New("still copying")
	}
	return nil
}

func (n *fakeNode) AdmitWrite() error {
	if n.refuseWrites.Load() {
		return errors.New("write to the master")
	}
	return nil
}

func (n *fakeNode) Acknowledge(ctx context.Context, pos binlog.Position) error {
	n.acks.Add(1)
	if n.acknowledge != nil {
		return n.acknowledge(ctx, pos)
	}
	return nil
}

func (n *fakeNode) Wait(ctx context.Context, pos binlog.Position, replicas int) int {
	return n.wait(ctx, pos, replicas)
}

// Catchup never succeeds, so a test can use it to make a client wait.
func (n *fakeNode) Catchup(ctx context.Context) error {
	<-ctx.Done()
	return errors.New("not caught up")
}

func (n *fakeNode) Info() servercmd.NodeInfo {
	if info := n.info.Load(); info != nil {
		return *info
	}
	return servercmd.NodeInfo{Version: "test", Role: "master"}
}

func (n *fakeNode) Admin(ctx context.Context, args []string, emit func([]byte) error) ([]byte, error) {
	return n.admin(ctx, args, emit)
}

func (n *fakeNode) Slaveof(_ context.Context, args []string) error {
	return fmt.Errorf("cannot follow %s", strings.Join(args, " "))
}

func (n *fakeNode) Stream(ctx context.Context, conn net.Conn, args [][]byte) error {
	return n.stream(ctx, conn, args)
}
