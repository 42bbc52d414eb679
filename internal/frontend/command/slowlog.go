package command

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const slowLogLength = 128

type slowEntry struct {
	id     uint64
	at     time.Time
	took   time.Duration
	words  []string
	client string
}

// slowLog keeps the newest slow commands for SLOWLOG.
type slowLog struct {
	total atomic.Uint64
	lines *rate.Limiter // a stall makes every command slow, and must not flood the log

	mu      sync.Mutex
	entries []slowEntry // newest first
}

// describe gives a command's name and the start of its key, and so neither a
// value nor a password.
func describe(cmd *command, args [][]byte) []string {
	words := []string{cmd.name}
	rest := args
	if len(rest) > 0 && cmd.group != groupServer && cmd.group != groupConnection {
		words = append(words, string(rest[0][:min(len(rest[0]), 128)]))
		rest = rest[1:]
	}
	if len(rest) > 0 {
		words = append(words, fmt.Sprintf("... (%d more arguments)", len(rest)))
	}
	return words
}

func (s *Session) logSlow(cmd *command, args [][]byte, took time.Duration) {
	log := &s.exec.slow
	entry := slowEntry{at: time.Now(), took: took, words: describe(cmd, args), client: s.peer.String()}
	log.mu.Lock()
	entry.id = log.total.Add(1) - 1
	log.entries = slices.Insert(log.entries[:min(len(log.entries), slowLogLength-1)], 0, entry)
	log.mu.Unlock()
	if log.lines.Allow() {
		s.exec.opts.Logger.Warn("slow command", "took", took, "command", fmt.Sprintf("%q", entry.words), "client", entry.client)
	}
}

func slowlog(s *Session, args [][]byte) error {
	log := &s.exec.slow
	reset := is(args[0], "reset") && len(args) == 1
	log.mu.Lock()
	entries := slices.Clone(log.entries)
	if reset {
		log.entries = nil
	}
	log.mu.Unlock()

	switch {
	case reset:
		s.w.OK()
	case is(args[0], "len") && len(args) == 1:
		s.w.Int(int64(len(entries)))
	case is(args[0], "get"):
		n, err := s.optionalInt(args, 1, 10)
		if err != nil {
			return err
		}
		if n >= 0 && n < int64(len(entries)) {
			entries = entries[:n]
		}
		s.w.Array(len(entries))
		for _, e := range entries {
			s.w.Array(6)
			s.w.Int(int64(e.id))
			s.w.Int(e.at.Unix())
			s.w.Int(e.took.Microseconds())
			s.w.Strings(e.words...)
			s.w.Item([]byte(e.client))
			s.w.Item(nil)
		}
	default:
		return errSubcommand("SLOWLOG", "GET, LEN and RESET")
	}
	return nil
}
