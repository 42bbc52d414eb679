package servercmd

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/stats"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A Server is the state that the server commands of all connections share. Its
// methods may be called concurrently.
type Server struct {
	store        *engine.Engine
	node         Node
	stats        func() stats.Snapshot
	slowLog      *stats.SlowLog
	commandNames []string
	started      time.Time

	passwords passwordSet
	ipFilter  *ipFilter
	leader    leaderCache

	keyRange atomic.Pointer[keyRange]
	// keyRangeMu keeps the stored range and keyRange equal when two clients set it at once.
	keyRangeMu sync.Mutex
}

// Config is what a Server needs.
type Config struct {
	Store *engine.Engine
	Node  Node
	// Passwords are the passwords that AUTH accepts. If there are none, clients need
	// not authenticate.
	Passwords []string
	// Allow and Deny are the first rules of the IP filter.
	Allow, Deny []string

	// Stats returns the dispatcher's counters, for INFO.
	Stats func() stats.Snapshot
	// SlowLog is the dispatcher's slow log, for SLOWLOG.
	SlowLog *stats.SlowLog
	// CommandNames are the names of all commands, for COMMAND.
	CommandNames []string
}

// NewServer returns a Server, with the key range that the store holds.
func NewServer(config Config) (*Server, error) {
	filter, err := newIPFilter(config.Allow, config.Deny)
	if err != nil {
		return nil, err
	}

	s := &Server{
		store:        config.Store,
		node:         config.Node,
		stats:        config.Stats,
		slowLog:      config.SlowLog,
		commandNames: config.CommandNames,
		started:      time.Now(),
		passwords:    newPasswordSet(config.Passwords),
		ipFilter:     filter,
	}
	if err := s.loadKeyRange(); err != nil {
		return nil, err
	}
	return s, nil
}

// AllowsAddr reports whether the allow and deny lists let addr connect.
func (s *Server) AllowsAddr(addr netip.Addr) bool { return s.ipFilter.allows(addr) }

// diskSize estimates the bytes that all rows take on disk.
func (s *Server) diskSize() (int64, error) { return s.store.DiskSize(nil, binlog.EndKey()) }
