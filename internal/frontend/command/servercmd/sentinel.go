package servercmd

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
)

// Every node answers as a Redis Sentinel would, so that a client with Sentinel
// support finds the leader and follows a failover. The name of the one master that
// it knows is the name of the feed. subscribe.go announces changes of leader.

func sentinel(c *Client, args [][]byte) error {
	info := c.server.node.Info()
	subcommand := strings.ToLower(string(args[0]))
	leaderKnown := info.Leader != ""

	if subcommand == "masters" {
		if leaderKnown {
			c.reply.Array(1)
			c.replySentinelMaster(info)
		} else {
			c.reply.Array(0)
		}
		return nil
	}

	// The other subcommands take the master's name.
	subcommands := []string{"get-master-addr-by-name", "master", "sentinels", "replicas", "slaves"}
	if len(args) != 2 || !slices.Contains(subcommands, subcommand) {
		return unknownSubcommand("SENTINEL", "GET-MASTER-ADDR-BY-NAME, MASTERS, MASTER, REPLICAS and SENTINELS")
	}
	nameMatches := string(args[1]) == info.Feed

	if subcommand == "get-master-addr-by-name" {
		if nameMatches && leaderKnown {
			host, port := splitAddr(info.Leader)
			reply.Strings(c.reply, host, port)
		} else {
			c.reply.NullArray()
		}
		return nil
	}
	if !nameMatches {
		//nolint:staticcheck // The capital letter is Redis's.
		return fmt.Errorf("No such master with that name: the name here is the feed's, %q", info.Feed)
	}

	switch subcommand {
	case "master":
		if !leaderKnown {
			return fmt.Errorf("the leader of %q is not known at present", info.Feed)
		}
		c.replySentinelMaster(info)
	case "sentinels":
		c.reply.Array(0) // Clients are configured with every node's address, so they need not discover any.
	case "replicas", "slaves":
		c.replySentinelReplicas(info)
	}
	return nil
}

func (c *Client) replySentinelMaster(info NodeInfo) {
	host, port := splitAddr(info.Leader)
	reply.Strings(c.reply,
		"name", info.Feed,
		"ip", host,
		"port", port,
		"flags", "master",
		"num-slaves", strconv.Itoa(len(info.replicas())),
		"num-other-sentinels", "0",
		"quorum", "1")
}

// replySentinelReplicas lists the replicas whose address is known. One that is not
// in SYNC is shown as down, so that clients do not read from it.
func (c *Client) replySentinelReplicas(info NodeInfo) {
	replicas := slices.DeleteFunc(info.replicas(), func(replica ReplicationStatus) bool { return replica.Addr == "" })
	flags := stateWords{synced: "slave", copying: "slave,s_down", down: "slave,s_down"}
	status := stateWords{synced: "ok", copying: "err", down: "err"}

	c.reply.Array(len(replicas))
	for _, replica := range replicas {
		host, port := splitAddr(replica.Addr)
		reply.Strings(c.reply,
			"name", replica.Addr,
			"ip", host,
			"port", port,
			"flags", flags.of(replica),
			"master-link-status", status.of(replica))
	}
}
