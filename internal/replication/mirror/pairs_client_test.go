package mirror_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file lets the tests in pairs_test.go send real commands to a store, without a socket.

// permissiveNode admits every command. These tests call none of a node's other methods.
type permissiveNode struct{ command.Node }

func (permissiveNode) AdmitRead() error                                   { return nil }
func (permissiveNode) AdmitWrite() error                                  { return nil }
func (permissiveNode) Acknowledge(context.Context, binlog.Position) error { return nil }

// discardConn drops the replies: the tests look at what is stored.
type discardConn struct{ command.Conn }

func (discardConn) Write(p []byte) (int, error) { return io.Discard.Write(p) }

func (discardConn) ClientClosed(func()) bool { return false }

// client sends real commands to one store.
type client struct {
	*cluster
	store   *engine.Engine
	session *command.Session
	began   time.Time
}

func (c *cluster) connect(store *engine.Engine) *client {
	memory := budget.New(1<<30, time.Minute)
	options := command.Options{Memory: memory, Logger: slog.New(slog.DiscardHandler)}
	executor, err := command.NewExecutor(store, permissiveNode{}, options)
	if err != nil {
		c.t.Fatal(err)
	}
	clientAddr := netip.MustParseAddrPort("127.0.0.1:1")
	session := executor.NewSession(c.t.Context(), discardConn{}, clientAddr, memory.NewAccount())
	c.t.Cleanup(session.Close)
	return &client{cluster: c, store: store, session: session, began: c.currentTime().Truncate(time.Second)}
}

func (c *cluster) currentTime() time.Time { return time.Unix(0, c.nowNanos.Load()) }

// singleServer returns a store that is not mirrored, on the cluster's clock.
func (c *cluster) singleServer() *engine.Engine {
	store, err := engine.Open(c.t.TempDir(), engine.Options{Now: c.currentTime})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { store.Close() })
	if _, err := store.Lead(engine.LeadOptions{}); err != nil {
		c.t.Fatal(err)
	}
	return store
}

// send adds commands, separated by semicolons, to the client's pipeline. A command in
// capitals is sent as Redis's, and any other as SSDB's.
//
// The word K is replaced by name. The word @N is replaced by the seconds that are left until
// second N of the test, so that a command means the same deadline whenever it is sent.
func (c *client) send(commands, name string) {
	for line := range strings.SplitSeq(commands, ";") {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		request := protocol.Request{RESP: words[0] == strings.ToUpper(words[0])}
		for _, word := range words {
			request.Args = append(request.Args, []byte(c.expand(word, name)))
		}
		if !c.session.Handle(request) {
			c.t.Fatalf("%q ended the connection", line)
		}
	}
}

func (c *client) expand(word, name string) string {
	if word == "K" {
		return name
	}
	number, isDeadline := strings.CutPrefix(word, "@")
	if !isDeadline {
		return word
	}
	second, err := strconv.Atoi(number)
	if err != nil {
		c.t.Fatal(err)
	}
	return strconv.Itoa(second - int(c.currentTime().Sub(c.began).Seconds()))
}

func (c *client) flush() {
	if err := c.session.Flush(); err != nil {
		c.t.Fatal(err)
	}
}

// An outcome is all that a client can learn of a row, now or later.
type outcome struct {
	exists bool
	value  string
	// deadline is in seconds since the test began, or 0 for none.
	deadline int64
}

func (o outcome) String() string {
	switch {
	case !o.exists:
		return "nothing"
	case o.deadline == 0:
		return fmt.Sprintf("%q for ever", o.value)
	}
	return fmt.Sprintf("%q until %d", o.value, o.deadline)
}

func (c *client) outcome(key binlog.Key) (o outcome) {
	err := c.store.ReadLatest(func(v *engine.View) error {
		row, exists := v.Get(key)
		o = outcome{exists: exists, value: string(row.Visible())}
		if row.Deadline != 0 {
			o.deadline = row.Deadline/1000 - c.began.Unix()
		}
		return nil
	})
	if err != nil {
		c.t.Fatal(err)
	}
	return o
}
