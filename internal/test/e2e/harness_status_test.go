package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"syscall"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// This file reads a node's status, and waits for the states that many tests need.

// status returns what the node reports for `jet status`.
func (n *node) status() (s daemon.Status) {
	n.t.Helper()
	reply, err := n.try("jet", "status")

	// A node that steps down closes its client connections but keeps serving, so try once more.
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		reply, err = n.try("jet", "status")
	}
	if err != nil {
		n.t.Fatalf("the status of %s: %v", n.addr, err)
	}

	if err := json.Unmarshal([]byte(reply.Values[0]), &s); err != nil {
		n.t.Fatal(err)
	}
	return s
}

// await waits until the node's status satisfies ok, and returns that status. what describes the condition
// in the failure message.
func (n *node) await(what string, ok func(daemon.Status) bool) (s daemon.Status) {
	n.t.Helper()
	testkit.Eventually(n.t, func() string {
		s = n.status()
		return testkit.Unless(ok(s), "%s never showed %s: %+v", n.addr, what, s)
	})
	return s
}

// awaitFollowing waits until the node's first upstream (its master, mirror peer or SSDB server) shows the
// given state, with a reason that contains the given text.
func (n *node) awaitFollowing(state sink.State, reason string) daemon.Link {
	n.t.Helper()
	return n.await(string(state)+" "+reason, func(s daemon.Status) bool {
		return len(s.Following) > 0 && s.Following[0].State == state && strings.Contains(s.Following[0].Reason, reason)
	}).Following[0]
}

// awaitSync waits until a replica is in SYNC at its master's position.
func (n *node) awaitSync(master *node) daemon.Link {
	n.t.Helper()
	return n.await("SYNC with "+master.addr, func(s daemon.Status) bool {
		return len(s.Following) > 0 && s.Following[0].State == sink.Sync && s.Position == master.status().Position
	}).Following[0]
}

// awaitCopy waits until a replica has received the given number of rows by COPY. It fails the test if the
// COPY has finished by then.
func (n *node) awaitCopy(rows int) daemon.Link {
	n.t.Helper()
	link := n.await("COPY under way", func(s daemon.Status) bool {
		return s.Following[0].Copy.Rows >= uint64(rows)
	}).Following[0]
	if link.Copy.Cursor == "end" {
		n.t.Fatalf("COPY is over already: %+v", link)
	}
	return link
}

// awaitAllPublished waits until the node's feed has reached the node's position.
func (n *node) awaitAllPublished() daemon.Status {
	n.t.Helper()
	return n.await("all published", func(s daemon.Status) bool { return s.Publishing[0].Published == s.Position })
}

// awaitPublishingReason waits until the node's publisher reports a reason that contains text.
func (n *node) awaitPublishingReason(text string) {
	n.t.Helper()
	n.await("a publishing reason with "+text, func(s daemon.Status) bool {
		return len(s.Publishing) > 0 && strings.Contains(s.Publishing[0].Reason, text)
	})
}

// awaitWrites waits until the node accepts a write.
func (n *node) awaitWrites() {
	n.t.Helper()
	n.awaitReply("1", "set", "after", "the fault")
}

// hasRole reports whether the node has finished switching to a role. A node that steps down closes its
// client connections, so a failed request gives false and does not fail the test.
func (n *node) hasRole(role daemon.Role) bool {
	var s daemon.Status
	reply, err := n.try("jet", "status")
	if err != nil || json.Unmarshal([]byte(reply.Values[0]), &s) != nil {
		return false
	}
	return s.Role == role && (role == daemon.RoleMaster || len(s.Following) > 0)
}

func (n *node) awaitRole(role daemon.Role) {
	n.t.Helper()
	testkit.Eventually(n.t, func() string { return testkit.Unless(n.hasRole(role), "%s is not a %s", n.addr, role) })
}

// awaitEmptyOutbox waits until the node has no unpublished changes.
func (n *node) awaitEmptyOutbox() {
	n.t.Helper()
	n.await("an empty outbox", func(s daemon.Status) bool { return s.Publishing[0].Unpublished == 0 })
}

func (n *node) awaitHealthy() {
	n.t.Helper()
	n.await("health", func(s daemon.Status) bool { return s.Healthy })
}
