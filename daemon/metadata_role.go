package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// Role is what a node does at present.
type Role string

// The roles.
const (
	RoleMaster  Role = "master"
	RoleReplica Role = "replica"
	RoleSidecar Role = "sidecar"
)

// roleFunc plays a role until ctx ends or the role does, and returns the next.
type roleFunc func(ctx context.Context) (roleFunc, error)

// recasting lets a command end the present role, and name the next.
type recasting struct {
	mu   sync.Mutex
	end  context.CancelFunc
	next roleFunc
}

// play plays a role until it ends or is recast.
func (r *recasting) play(ctx context.Context, role roleFunc) (roleFunc, error) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	r.mu.Lock()
	r.end = end
	if r.next != nil {
		role = r.next
		r.next = nil
	}
	r.mu.Unlock()
	next, err := role(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next != nil {
		next, r.next = r.next, nil
	}
	return next, err
}

func (r *recasting) recast(next roleFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = next
	if r.end != nil {
		r.end()
	}
}

// duty is what the present role shows to the rest of the node. It never changes:
// a role stores a new one.
type duty struct {
	role   Role
	source *source.Source // nil unless the node writes its feed
	links  []link
	// ending says that the role is over, and that the next has yet to begin.
	ending bool
	// admit refuses clients' writes for a reason of the role's; it may be nil.
	admit func() error
	// readable, if not nil, can hold reads back from a store that leads.
	readable func() bool
	// incomplete, if not nil, tells sinks why a store that leads lacks data.
	incomplete func() error
	// unhealthy, if not nil, says why a master that takes writes does not do its job.
	unhealthy func() error
	// started, if not nil, is closed once the role knows whether it takes clients.
	started <-chan struct{}
	// promote and resync are nil where the role has no use for them.
	promote func(ctx context.Context, force bool) (string, error)
	resync  func(ResyncMode) error
}

// link is something that a node follows.
type link interface {
	Status() Link
	// Catchup returns once the node has all that the other end had at the call.
	Catchup(context.Context) error
}

// roleNote keeps a node's role across a restart.
type roleNote struct {
	Version int  `json:"version"`
	Role    Role `json:"role"`
	// Feed is the feed that the note is about. With other flags a master's is void.
	Feed string `json:"feed"`
	// Forced says that the store is the truth, which the feed has yet to learn.
	Forced bool `json:"forced,omitempty"`
	// ForcedAt is when that was decided. The first release did not store it.
	ForcedAt time.Time `json:"forced_at,omitzero"`
}

const roleNoteName = engine.NodeMetaPrefix + "role"

// home returns the URL of the feed that the node follows or leads.
func (n *Node) home() string { return cmp.Or(n.feeds.followed, n.feeds.own) }

// homeName names that feed in a way that outlives a restart, which the port of
// an embedded broker may not.
func (n *Node) homeName() string {
	if n.natsOptions(n.home()) != nil {
		return feedName(n.home())
	}
	return printable(n.home())
}

func (n *Node) saveRole(role Role, forced bool) error {
	note := roleNote{Version: noteVersion, Role: role, Feed: n.homeName(), Forced: forced}
	if forced {
		note.ForcedAt = time.Now()
	}
	encoded, _ := json.Marshal(note) // it always encodes
	_, err := n.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(roleNoteName, encoded)
		return nil
	})
	return err
}

func (n *Node) loadRole() (roleNote, error) {
	note, _, err := loadNote[roleNote](n, roleNoteName)
	// A replica stays one whatever its flags, or a forgotten --replica-of would
	// make a second master. Only an --upstream gives it another source.
	if note.Feed != n.homeName() && (note.Role != RoleReplica || n.config.Upstream != "") {
		note = roleNote{}
	}
	return note, err
}

// firstRole returns the role that the flags give, unless the node was promoted
// or fenced under the same flags.
func (n *Node) firstRole() (roleFunc, error) {
	rewound, err := n.claimRewind()
	if err != nil {
		return nil, err
	}
	note, err := n.loadRole()
	switch {
	case err != nil:
		return nil, err
	case n.config.Failover:
		return n.failover, nil
	case note.Role == RoleReplica, note.Role == "" && n.feeds.followed != "":
		if n.feeds.followed == "" {
			n.log.Warn("this folder is a replica's or a fenced master's, so the node follows its feed and takes no writes; `ssdbjet promote` makes it the master")
		}
		return n.replica, n.saveRole(RoleReplica, false)
	case n.feeds.followed != "":
		n.log.Info("this node was promoted, and stays the master in spite of --replica-of")
	}
	if role, err := n.sidecarRole(note.Role != ""); role != nil || err != nil {
		return role, err
	}
	if err := n.store.State().CanLead(); err != nil {
		return nil, fmt.Errorf("%s: %w", n.config.Dir, err)
	}
	o := office{override: note.Forced}
	if note.Forced && !rewound {
		o.stale = true
		o.predecessor, err = n.describePredecessor(note.ForcedAt)
	}
	return n.master(o), err
}

// printable returns a feed's URL without its credentials.
func printable(url string) string {
	if address, err := transport.ParseAddress(url); err == nil {
		return address.String()
	}
	return ""
}

func feedName(url string) string {
	address, _ := transport.ParseAddress(url) // Config.check has passed it
	return address.Name
}

// dial opens a connection of the node's own to its home feed.
func (n *Node) dial(purpose string) (*transport.Conn, error) {
	address, err := transport.ParseAddress(n.home())
	if err != nil {
		return nil, err
	}
	return transport.Dial(address, purpose, n.natsOptions(n.home()))
}
