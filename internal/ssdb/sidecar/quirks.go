package sidecar

import (
	"encoding/hex"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

const (
	// maxQuirks bounds each map in ssdbQuirks, except Broken and LongKeys. Those two
	// must be complete, because they keep the state from being SYNC.
	maxQuirks = 1024
	// allQueues is the key in ssdbQuirks.Guessed that means every queue.
	allQueues = ""
)

// ssdbQuirks are facts about SSDB's data that cannot be stored in our rows. They are
// saved as JSON along with the Progress. Since names and keys can hold any bytes,
// the maps have them in hex.
type ssdbQuirks struct {
	// Deadlines has the deadlines of keys that do not exist. SSDB stores a deadline
	// apart from its key, so the deadline can outlive the key or arrive before it. If
	// the key is then set, that deadline applies to it.
	Deadlines map[string]int64 `json:"deadlines,omitempty"`
	// Guessed has the queues whose items are right, but may have other indexes here
	// than in SSDB. For example, if we hold x x x and SSDB holds x x after a pop that
	// it did not send, no read can tell which end was popped. Pops work all the same,
	// and the next push reveals the indexes, but a qset cannot be applied.
	Guessed map[string]bool `json:"guessed,omitempty"`
	// Broken and LongKeys have a description of each queue and key that cannot be
	// copied (see uncopyable.go). LongKeys is indexed by the SHA-256 of the key.
	Broken   map[string]string `json:"broken,omitempty"`
	LongKeys map[string]string `json:"long_keys,omitempty"`
	// Large has the keys of rows that have had a larger value than our clients may send.
	Large map[string]bool `json:"large,omitempty"`
}

func newQuirks() ssdbQuirks {
	return ssdbQuirks{
		Deadlines: map[string]int64{},
		Guessed:   map[string]bool{},
		Broken:    map[string]string{},
		LongKeys:  map[string]string{},
		Large:     map[string]bool{},
	}
}

// swapOrphanDeadline sets the deadline of a key that does not exist, and returns the
// one that it had. In both, 0 means no deadline.
func (a *applier) swapOrphanDeadline(key binlog.Key, deadline int64) (old int64) {
	deadlines := a.quirks.Deadlines
	if deadline == 0 && len(deadlines) == 0 {
		return 0
	}

	id := hex.EncodeToString(key.Field())
	old = deadlines[id]
	delete(deadlines, id)
	if deadline != 0 && len(deadlines) < maxQuirks {
		deadlines[id] = deadline
	}
	if old != deadline {
		a.quirksChanged = true
	}
	return old
}

// isGuessed reports whether a queue's indexes may differ from those in SSDB.
func (a *applier) isGuessed(queue []byte) bool {
	guessed := a.quirks.Guessed
	return len(guessed) > 0 && (guessed[allQueues] || guessed[hex.EncodeToString(queue)])
}

// setGuessed records whether a queue's indexes may differ from those in SSDB. Once
// there are too many such queues to list, all count as guessed until the next COPY.
func (a *applier) setGuessed(queue []byte, guessed bool) {
	if a.isGuessed(queue) == guessed || a.quirks.Guessed[allQueues] {
		return
	}

	a.quirksChanged = true
	id := hex.EncodeToString(queue)
	switch {
	case !guessed:
		delete(a.quirks.Guessed, id)
	case len(a.quirks.Guessed) < maxQuirks:
		a.quirks.Guessed[id] = true
	default:
		a.quirks.Guessed = map[string]bool{allQueues: true}
	}
}

// trackLargeValue remembers the key if its value is larger than our clients may
// send, so that PromotionWarnings can name it.
func (a *applier) trackLargeValue(key binlog.Key, size int) {
	if size > spec.MaxValue && len(a.quirks.Large) < maxQuirks {
		a.quirks.Large[hex.EncodeToString(key)] = true
		a.quirksChanged = true
	}
}
