package servercmd

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
)

// This file has SUBSCRIBE and UNSUBSCRIBE. They exist only so that Sentinel clients
// hear of a new leader. There is no general publish and subscribe.

const (
	// switchChannel is the only channel on which messages are sent.
	switchChannel = "+switch-master"
	// maxChannels is the number of channels to which one client may subscribe.
	maxChannels = 64
	// maxChannelName is the length of the longest channel name, in bytes.
	maxChannelName = 64
	// leaderCacheTTL is how long a leaderCache uses one answer of the node.
	leaderCacheTTL = 20 * time.Millisecond
)

// A subscription is the channels to which one client has subscribed.
type subscription struct {
	channels []string
	// leader is the last leader that was announced to the client. It starts empty, so
	// the current leader is announced at once. That covers a failover between the
	// client's asking for the leader and its SUBSCRIBE.
	leader string
}

// Subscribed reports whether the client has subscribed to any channel.
func (c *Client) Subscribed() bool { return len(c.subscription.channels) > 0 }

// isSentinelChannel reports whether name could be that of one of Sentinel's events,
// which all begin with a plus or a minus.
func isSentinelChannel(name []byte) bool {
	return len(name) > 0 && len(name) <= maxChannelName && (name[0] == '+' || name[0] == '-')
}

// subscribe rejects any channel that is not Sentinel's, because the client would
// wait on it for ever.
func subscribe(c *Client, channels [][]byte) error {
	sub := &c.subscription
	tooMany := len(sub.channels)+len(channels) > maxChannels
	if tooMany || slices.ContainsFunc(channels, func(name []byte) bool { return !isSentinelChannel(name) }) {
		return reply.BadRequestf(
			"there is no publish and subscribe here, but for Sentinel's %s; follow changes with `ssdbjet tail`",
			switchChannel)
	}

	for _, channel := range toStrings(channels) {
		if !slices.Contains(sub.channels, channel) {
			sub.channels = append(sub.channels, channel)
		}
		c.confirmSubscription("subscribe", []byte(channel))
	}
	return nil
}

// unsubscribe leaves the given channels, or all of them if none is given.
func unsubscribe(c *Client, args [][]byte) error {
	sub := &c.subscription
	channels := toStrings(args)
	if len(args) == 0 {
		channels = slices.Clone(sub.channels)
	}
	if len(channels) == 0 {
		c.confirmSubscription("unsubscribe", nil)
	}

	for _, channel := range channels {
		sub.channels = slices.DeleteFunc(sub.channels, func(name string) bool { return name == channel })
		c.confirmSubscription("unsubscribe", []byte(channel))
	}
	return nil
}

// confirmSubscription gives the reply that Redis sends for each channel: the action,
// the channel, and the number of channels that the client now has.
func (c *Client) confirmSubscription(action string, channel []byte) {
	c.reply.Array(3)
	c.replyBulks(action)
	reply.BulkOrNull(c.reply, channel, channel != nil)
	c.reply.Int(int64(len(c.subscription.channels)))
}

// LeaderAnnouncement returns the +switch-master message that is due to the client,
// or nil if there is none. One is due if the client has subscribed to that channel
// and has not yet been told of the current leader.
func (c *Client) LeaderAnnouncement() []string {
	sub := &c.subscription
	if !slices.Contains(sub.channels, switchChannel) {
		return nil
	}
	feed, leader := c.server.leader.get(c.server.node)
	if leader == "" || leader == sub.leader {
		return nil
	}

	// The first message has no old leader to name, so it names the current one twice.
	oldHost, oldPort := splitAddr(cmp.Or(sub.leader, leader))
	host, port := splitAddr(leader)
	sub.leader = leader
	return []string{"message", switchChannel, strings.Join([]string{feed, oldHost, oldPort, host, port}, " ")}
}

// A leaderCache remembers the leader for a moment. Every subscriber polls for a new
// leader, and would otherwise call Node.Info each time.
type leaderCache struct {
	mu           sync.Mutex
	fetched      time.Time
	feed, leader string
}

func (c *leaderCache) get(node Node) (feed, leader string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.fetched) > leaderCacheTTL {
		info := node.Info()
		c.fetched = time.Now()
		c.feed = info.Feed
		c.leader = info.Leader
	}
	return c.feed, c.leader
}
