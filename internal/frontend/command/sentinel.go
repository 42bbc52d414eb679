package command

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

const (
	switchChannel = "+switch-master"
	maxChannels   = 64
)

func sentinel(s *Session, args [][]byte) error {
	info := s.exec.node.Info()
	sub := strings.ToLower(string(args[0]))
	host, port := hostPort(info.Leader)
	master := []string{
		"name", info.Feed, "ip", host, "port", port, "flags", "master",
		"num-slaves", strconv.Itoa(len(info.replicas())), "num-other-sentinels", "0", "quorum", "1",
	}
	named := len(args) == 2 && string(args[1]) == info.Feed
	switch {
	case sub == "masters" && info.Leader == "":
		s.w.Array(0)
	case sub == "masters":
		s.w.Array(1)
		s.w.Strings(master...)
	case len(args) != 2 || !slices.Contains([]string{"get-master-addr-by-name", "master", "sentinels", "replicas", "slaves"}, sub):
		return errSubcommand("SENTINEL", "GET-MASTER-ADDR-BY-NAME, MASTERS, MASTER, REPLICAS and SENTINELS")
	case sub == "get-master-addr-by-name" && (!named || info.Leader == ""):
		s.w.NullArray()
	case sub == "get-master-addr-by-name":
		s.w.Strings(host, port)
	case !named:
		return fmt.Errorf("No such master with that name: the name here is the feed's, %q", info.Feed) //nolint:staticcheck // Redis's words
	case sub == "master" && info.Leader == "":
		return fmt.Errorf("the leader of %q is not known at present", info.Feed)
	case sub == "master":
		s.w.Strings(master...)
	case sub == "sentinels": // clients are given every node's address
		s.w.Array(0)
	default:
		replicas := slices.DeleteFunc(info.replicas(), func(l Link) bool { return l.Addr == "" })
		s.w.Array(len(replicas))
		for _, l := range replicas {
			host, port := hostPort(l.Addr)
			s.w.Strings("name", l.Addr, "ip", host, "port", port, "flags", l.pick("slave", "slave,s_down", "slave,s_down"),
				"master-link-status", l.pick("ok", "err", "err"))
		}
	}
	return nil
}

// A listener is a connection's subscriptions.
type listener struct {
	channels []string
	// leader is the last one announced. It starts empty, so that the first message
	// covers a change between a client's question and its SUBSCRIBE.
	leader string
}

// Subscribed reports whether the client waits for AnnounceLeader.
func (s *Session) Subscribed() bool { return len(s.listener.channels) > 0 }

func subscribe(s *Session, channels [][]byte) error {
	l := &s.listener
	for _, channel := range channels {
		// Sentinel's events begin with a sign. Any other channel would stay silent for ever.
		if len(channel) == 0 || len(channel) > 64 || channel[0] != '+' && channel[0] != '-' || len(l.channels)+len(channels) > maxChannels {
			return misuse("there is no publish and subscribe here, but for Sentinel's %s; follow changes with `ssdbjet tail`", switchChannel)
		}
	}
	for _, channel := range toStrings(channels) {
		if !slices.Contains(l.channels, channel) {
			l.channels = append(l.channels, channel)
		}
		s.confirm("subscribe", []byte(channel))
	}
	return nil
}

func unsubscribe(s *Session, args [][]byte) error {
	l := &s.listener
	channels := toStrings(args)
	if len(args) == 0 {
		if channels = slices.Clone(l.channels); len(channels) == 0 {
			s.confirm("unsubscribe", nil)
		}
	}
	for _, channel := range channels {
		l.channels = slices.DeleteFunc(l.channels, func(c string) bool { return c == channel })
		s.confirm("unsubscribe", []byte(channel))
	}
	return nil
}

func (s *Session) confirm(what string, channel []byte) {
	s.w.Array(3)
	s.w.Item([]byte(what))
	s.value(channel, channel != nil)
	s.w.Int(int64(len(s.listener.channels)))
}

// AnnounceLeader tells a subscriber of +switch-master of a leader that it has
// not been told of. Flush sends the message.
func (s *Session) AnnounceLeader() {
	l := &s.listener
	if !slices.Contains(l.channels, switchChannel) {
		return
	}
	feed, leader := s.exec.leader.get(s.exec.node)
	if leader == "" || leader == l.leader {
		return
	}
	if l.leader == "" {
		l.leader = leader
	}
	oldHost, oldPort := hostPort(l.leader)
	host, port := hostPort(leader)
	l.leader = leader
	s.w.Dialect = protocol.Redis
	s.w.Strings("message", switchChannel, strings.Join([]string{feed, oldHost, oldPort, host, port}, " "))
}

// leaderCache spares the node a call of Info for every subscriber.
type leaderCache struct {
	mu           sync.Mutex
	at           time.Time
	feed, leader string
}

func (c *leaderCache) get(node Node) (feed, leader string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.at) > 20*time.Millisecond {
		info := node.Info()
		c.at = time.Now()
		c.feed = info.Feed
		c.leader = info.Leader
	}
	return c.feed, c.leader
}
