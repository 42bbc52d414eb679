package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

const (
	// listenTime is how long a node listens before it believes that it has heard
	// every live member. It covers the others' reconnects after NATS was away.
	listenTime = 2 * time.Second
	// maxSilence is the longest time that a silent member counts as live.
	maxSilence = 3 * time.Second
)

// Member is what a node that may lead tells the others of itself.
type Member struct {
	// Version and ID, which names the process, are set by Members.
	Version int    `json:"version"`
	ID      string `json:"id"`
	Address string `json:"address"`

	Dataset  binlog.DatasetID `json:"dataset"`
	Position binlog.Position  `json:"position"`
	// Epochs is the latest epochs of the store, the oldest first.
	Epochs     []binlog.Epoch `json:"epochs"`
	CommitTime int64          `json:"commit_time"`

	// Eligible says that the node knows of no lasting reason why it could not lead.
	Eligible bool `json:"fit"`
	// InSync says that it follows a live leader, and Holder that it has the lease.
	InSync bool `json:"in_sync"`
	Holder bool `json:"holder"`
}

// Members lets the nodes that share a lease hear of each other. They talk over core
// NATS, which works when JetStream has lost the feed and the lease. Nodes of the
// first release do not take part. Its methods may be called concurrently.
type Members struct {
	conn     *transport.Conn
	log      *slog.Logger
	id       string
	describe func() Member
	// silence is shorter than the lease, so that a dead leader delays no successor.
	silence time.Duration

	mu      sync.Mutex
	subject string // empty until this node has subscribed
	heard   map[string]sighting
	// The node has listened without a break from since, on the connection link.
	since time.Time
	link  uint64
	// echoed is when the node last heard itself, which shows that it hears at all.
	echoed time.Time
	// denied says that NATS refuses the subject on this connection.
	denied bool
}

type sighting struct {
	Member
	at time.Time
}

// NewMembers returns a node's view of the members of conn's feed, whose lease
// lasts for duration. describe gives the node's own state, and is called concurrently.
func NewMembers(conn *transport.Conn, duration time.Duration, log *slog.Logger, describe func() Member) *Members {
	return &Members{
		conn: conn, log: log, id: rand.Text(), describe: describe,
		silence: min(duration*3/4, maxSilence), heard: map[string]sighting{},
	}
}

// Run announces the node and listens to the others until ctx ends. The subscription
// ends with the connection.
func (m *Members) Run(ctx context.Context) {
	// The lease's own requests report why NATS does not answer.
	for m.subscribe(ctx) != nil {
		if !transport.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
	for again := true; again; again = transport.Sleep(ctx, m.silence/12) {
		m.Announce()
	}
	m.Announce()
}

func (m *Members) subscribe(ctx context.Context) error {
	prefix, err := m.subjects(ctx)
	if err != nil {
		return err
	}
	subject := string(prefix) + ".members"
	if _, err := m.conn.NATS.Subscribe(subject, m.hear); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subject = subject
	m.since = time.Now()
	m.link = m.conn.ConnectionID()
	return nil
}

// subjects returns the feed's subjects, or those that a new stream would get.
func (m *Members) subjects(ctx context.Context) (transport.Subjects, error) {
	ctx, cancel := context.WithTimeout(ctx, listenTime)
	defer cancel()
	stream, err := m.conn.OpenStream(ctx)
	if err == nil {
		return stream.Subjects, nil
	}
	account, err := m.conn.JS.AccountInfo(ctx)
	if err != nil {
		return "", err
	}
	return transport.Subjects(fmt.Sprintf("ssdbjet.%s.%s", cmp.Or(account.Domain, "_"), m.conn.Name)), nil
}

// Announce tells the others of the node's state now, without waiting for its turn.
func (m *Members) Announce() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noteReconnect()
	if m.subject == "" || m.denied {
		return
	}
	// Each further try would be refused too, and be taken for another request's failure.
	if err := m.conn.NATS.LastError(); errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), m.subject) {
		m.denied = true
		m.log.Warn("this node cannot compare its data with the other members': let it publish and subscribe to the subject", "subject", m.subject)
		return
	}
	self := m.describe()
	self.Version = version
	self.ID = m.id
	encoded, _ := json.Marshal(self)            // a Member always encodes
	_ = m.conn.NATS.Publish(m.subject, encoded) // the missing echo shows a failure
}

func (m *Members) noteReconnect() {
	if link := m.conn.ConnectionID(); link != m.link {
		m.link = link
		m.since = time.Now()
		m.echoed = time.Time{}
		m.denied = false
	}
}

func (m *Members) hear(msg *nats.Msg) {
	var member Member
	if json.Unmarshal(msg.Data, &member) != nil || member.Version != version {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if member.ID != m.id {
		m.heard[member.ID] = sighting{member, now}
		return
	}
	if m.deaf(now) {
		m.since = now
	}
	m.echoed = now
	maps.DeleteFunc(m.heard, func(_ string, s sighting) bool { return now.Sub(s.at) > m.silence })
}

// deaf reports whether the echo has stopped, as it does when the node is paused or
// its link is silent.
func (m *Members) deaf(now time.Time) bool {
	return !m.denied && !m.echoed.IsZero() && now.Sub(m.echoed) > m.silence
}

// Others returns the live members but this node, and whether the node must listen
// for longer to have heard them all.
func (m *Members) Others() (others []Member, listening bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noteReconnect()
	now := time.Now()
	for _, s := range m.heard {
		if now.Sub(s.at) <= m.silence {
			others = append(others, s.Member)
		}
	}
	return others, m.subject == "" || m.deaf(now) || now.Sub(m.since) < listenTime
}
