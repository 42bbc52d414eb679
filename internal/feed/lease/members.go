package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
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
	// discoveryTime is how long a node must listen before it assumes that it has heard
	// from every live member. It allows for the others to reconnect after NATS was down.
	discoveryTime = 2 * time.Second
	// maxMemberTimeout is the longest that a silent member still counts as live.
	maxMemberTimeout = 3 * time.Second
	// announcementsPerTimeout is how often a node announces itself within that timeout.
	announcementsPerTimeout = 12

	subscribeRetryInterval = 100 * time.Millisecond
)

// Member is the announcement in which a node of a failover group describes itself to
// the others. The JSON names are part of the format.
type Member struct {
	// Version and ID are filled in by Members. ID identifies the process.
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Address is where clients connect to the node.
	Address string `json:"address"`

	Dataset  binlog.DatasetID `json:"dataset"`
	Position binlog.Position  `json:"position"`
	// Epochs lists the store's most recent epochs, oldest first.
	Epochs     []binlog.Epoch `json:"epochs"`
	CommitTime int64          `json:"commit_time"`

	// Eligible says that the node knows of no lasting reason why it could not lead.
	Eligible bool `json:"fit"`
	// InSync says that the node follows a live leader.
	InSync bool `json:"in_sync"`
	// HoldsLease says that the node holds the lease.
	HoldsLease bool `json:"holder"`
}

// Members tracks the live nodes of a failover group, so that a node can compare its
// data with theirs before it takes the lease.
//
// Each node announces itself regularly over core NATS, which keeps working when
// JetStream has lost the feed and the lease. A node also receives its own
// announcements. This echo proves that it can hear the others, if there are any.
//
// Nodes that run release 1 do not take part. The methods may be called concurrently.
type Members struct {
	conn     *transport.Conn
	log      *slog.Logger
	id       string
	describe func() Member
	// memberTimeout is how long a silent member counts as live. It is shorter than
	// the lease, so that a dead leader does not delay its successor.
	memberTimeout time.Duration

	mu sync.Mutex
	// subject is empty until this node has subscribed.
	subject string
	// others has the latest announcement of each other node, by its ID.
	others map[string]announcement
	// The node has been listening without interruption since listeningSince, on the
	// connection with the ID connectionID.
	listeningSince time.Time
	connectionID   uint64
	// lastEcho is when the node last received its own announcement on that connection.
	lastEcho time.Time
	// permissionDenied says that NATS refuses the subject on that connection.
	permissionDenied bool
}

type announcement struct {
	member     Member
	receivedAt time.Time
}

// NewMembers returns a node's view of the failover group of conn's feed. describe
// returns the node's own state, and may be called from several goroutines.
func NewMembers(conn *transport.Conn, leaseDuration time.Duration, log *slog.Logger, describe func() Member) *Members {
	return &Members{
		conn:          conn,
		log:           log,
		id:            rand.Text(),
		describe:      describe,
		memberTimeout: min(leaseDuration*3/4, maxMemberTimeout),
		others:        map[string]announcement{},
	}
}

// Run subscribes to the announcements, and announces this node until ctx ends. The
// subscription stays until the connection is closed.
func (m *Members) Run(ctx context.Context) {
	// Errors are not logged here, because the lease's own requests report why NATS
	// does not answer.
	for m.subscribe(ctx) != nil {
		if !transport.Sleep(ctx, subscribeRetryInterval) {
			return
		}
	}

	m.Announce()
	for transport.Sleep(ctx, m.memberTimeout/announcementsPerTimeout) {
		m.Announce()
	}
	m.Announce() // The node's final state.
}

func (m *Members) subscribe(ctx context.Context) error {
	subjects, err := m.feedSubjects(ctx)
	if err != nil {
		return err
	}
	if _, err := m.conn.NATS.Subscribe(subjects.Members(), m.receive); err != nil {
		return err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.subject = subjects.Members()
	m.listeningSince = time.Now()
	m.connectionID = m.conn.ConnectionID()
	return nil
}

// feedSubjects returns the feed's subjects. If its stream cannot be opened, it
// returns the subjects that a new stream would get.
func (m *Members) feedSubjects(ctx context.Context) (transport.Subjects, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTime)
	defer cancel()
	stream, err := m.conn.OpenStream(ctx)
	if err == nil {
		return stream.Subjects, nil
	}

	account, err := m.conn.JS.AccountInfo(ctx)
	if err != nil {
		return "", err
	}
	return transport.NewSubjects(account.Domain, m.conn.Name), nil
}

// Announce publishes the node's state now. Call it after a change that the others
// should know of before the next regular announcement.
func (m *Members) Announce() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.resetIfReconnected()
	if m.subject == "" || m.permissionDenied {
		return
	}

	// Stop announcing once NATS has refused the subject. Each further attempt would be
	// refused too, and the connection would blame that on some other failed request.
	lastErr := m.conn.NATS.LastError()
	if errors.Is(lastErr, nats.ErrPermissionViolation) && strings.Contains(lastErr.Error(), m.subject) {
		m.permissionDenied = true
		m.log.Warn("this node cannot compare its data with the other members': "+
			"let it publish and subscribe to the subject", "subject", m.subject)
		return
	}

	self := m.describe()
	self.Version = formatVersion
	self.ID = m.id
	encoded, _ := json.Marshal(self)            // A Member always encodes.
	_ = m.conn.NATS.Publish(m.subject, encoded) // A failure shows as a missing echo.
}

// resetIfReconnected restarts the discovery time after a reconnect, during which
// announcements may have been missed. The caller must hold mu.
func (m *Members) resetIfReconnected() {
	connectionID := m.conn.ConnectionID()
	if connectionID == m.connectionID {
		return
	}
	m.connectionID = connectionID
	m.listeningSince = time.Now()
	m.lastEcho = time.Time{}
	m.permissionDenied = false
}

// receive handles an announcement of another node, or the echo of this node's own.
func (m *Members) receive(msg *nats.Msg) {
	var member Member
	if json.Unmarshal(msg.Data, &member) != nil || member.Version != formatVersion {
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if member.ID != m.id {
		m.others[member.ID] = announcement{member: member, receivedAt: now}
		return
	}

	if m.echoOverdue(now) {
		m.listeningSince = now // Others' announcements may have been missed as well.
	}
	m.lastEcho = now
	maps.DeleteFunc(m.others, func(_ string, a announcement) bool { return !m.isLive(a, now) })
}

func (m *Members) isLive(a announcement, now time.Time) bool {
	return now.Sub(a.receivedAt) <= m.memberTimeout
}

// echoOverdue reports whether the node has stopped receiving its own announcements.
// That happens when its process is paused, or its connection delivers nothing. The
// caller must hold mu.
func (m *Members) echoOverdue(now time.Time) bool {
	expectsEcho := !m.permissionDenied && !m.lastEcho.IsZero()
	return expectsEcho && now.Sub(m.lastEcho) > m.memberTimeout
}

// Others returns the live members, without this node. discovering says that the list
// may be incomplete, because the node has not listened for long enough.
func (m *Members) Others() (others []Member, discovering bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.resetIfReconnected()

	now := time.Now()
	for _, a := range m.others {
		if m.isLive(a, now) {
			others = append(others, a.member)
		}
	}
	discovering = m.subject == "" || m.echoOverdue(now) || now.Sub(m.listeningSince) < discoveryTime
	return others, discovering
}
