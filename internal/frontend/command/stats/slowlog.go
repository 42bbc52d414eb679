package stats

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// slowLogLength is the number of entries that a SlowLog keeps.
	slowLogLength = 128
	// maxShownKey is the number of bytes of a key that an entry shows.
	maxShownKey = 128

	// A stall of the node makes every command slow. These limits keep that from
	// flooding the process's log.
	logLinesPerSecond = 10
	logLinesBurst     = 100
)

// A SlowLog keeps the newest slow commands for SLOWLOG, and also writes them to
// the process's log. Its methods may be called concurrently.
type SlowLog struct {
	logger   *slog.Logger
	logLimit *rate.Limiter
	total    atomic.Uint64

	mu      sync.Mutex
	entries []SlowEntry // The newest comes first.
}

// A SlowEntry is one slow command.
type SlowEntry struct {
	ID      uint64
	At      time.Time
	Latency time.Duration
	// Words is the request, as Summarize shortens it.
	Words []string
	// Client is the client's address.
	Client string
}

// NewSlowLog returns an empty SlowLog.
func NewSlowLog(logger *slog.Logger) *SlowLog {
	return &SlowLog{logger: logger, logLimit: rate.NewLimiter(logLinesPerSecond, logLinesBurst)}
}

// Summarize shortens a request to its name, the start of its first argument if
// showFirst is set, and the number of other arguments. This keeps values and
// passwords out of the log.
func Summarize(name string, args [][]byte, showFirst bool) []string {
	words := []string{name}
	if showFirst && len(args) > 0 {
		first := args[0]
		words = append(words, string(first[:min(len(first), maxShownKey)]))
		args = args[1:]
	}
	if len(args) > 0 {
		words = append(words, fmt.Sprintf("... (%d more arguments)", len(args)))
	}
	return words
}

// Add records a slow command that has just ended.
func (l *SlowLog) Add(words []string, latency time.Duration, client string) {
	entry := SlowEntry{At: time.Now(), Latency: latency, Words: words, Client: client}

	l.mu.Lock()
	entry.ID = l.total.Add(1) - 1
	kept := l.entries[:min(len(l.entries), slowLogLength-1)]
	l.entries = slices.Insert(kept, 0, entry)
	l.mu.Unlock()

	if l.logLimit.Allow() {
		l.logger.Warn("slow command", "took", latency, "command", fmt.Sprintf("%q", words), "client", client)
	}
}

// Entries returns a copy of the entries, newest first.
func (l *SlowLog) Entries() []SlowEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

// Reset removes all entries. It does not change Total.
func (l *SlowLog) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}

// Total returns the number of slow commands since the process started.
func (l *SlowLog) Total() uint64 { return l.total.Load() }
