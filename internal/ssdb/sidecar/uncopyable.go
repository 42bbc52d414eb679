package sidecar

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A flaw is something in SSDB that no copy can equal: a broken queue, or a key
// that is too long for our store. All other rows are followed, served and
// published, but the state is not SYNC for as long as there is one.

const (
	// namedAtMost bounds the flaws or values that one message names.
	namedAtMost = 5
	// maxWarnings bounds the warnings about odd rows on one connection.
	maxWarnings = 20
)

func (r *applier) isBroken(name []byte) bool {
	return len(r.quirks.Broken) > 0 && r.quirks.Broken[hex.EncodeToString(name)] != ""
}

// setBroken records why a queue is broken, or with "" that it no longer is.
func (r *applier) setBroken(name, why string) {
	if why != "" {
		why = fmt.Sprintf("queue %q (%s)", name, why)
	}
	r.setFlaw(r.quirks.Broken, hex.EncodeToString([]byte(name)), why)
}

func (r *applier) setFlaw(flaws map[string]string, id, text string) {
	if (flaws[id] == "") == (text == "") {
		return
	}
	if text == "" {
		delete(flaws, id)
	} else {
		flaws[id] = text
		r.log.Error("SSDB holds something that cannot be copied exactly; all else is followed", "what", text)
	}
	r.oddsChanged = true
}

// brokenNames returns the names of the broken queues.
func (r *applier) brokenNames() (names []string) {
	for id := range r.quirks.Broken {
		name, _ := hex.DecodeString(id) // setBroken has encoded it
		names = append(names, string(name))
	}
	return names
}

// skip passes over a record whose key is no row of ours.
func (r *applier) skip(rec format.Record, why error) {
	if rec.Command != format.Set && rec.Command != format.Del {
		r.warn("passed over a stored key that SSDB's own commands cannot read", "reason", why)
		return
	}
	r.setLongKey(rec.Key[1:], rec.Command == format.Set)
}

// setLongKey records whether SSDB has a plain key that is too long for our store.
func (r *applier) setLongKey(key []byte, present bool) {
	var text string
	if present {
		text = fmt.Sprintf("key %.40q (it has %d bytes, and a key here may have %d)", key, len(key), binlog.MaxName)
	}
	id := sha256.Sum256(key)
	r.setFlaw(r.quirks.LongKeys, hex.EncodeToString(id[:]), text)
}

// cleanScore gives a record the score that SSDB sorts its member by.
func (r *applier) cleanScore(rec *format.Record) {
	score, changed := format.CleanScore(rec.Value)
	if changed {
		key, _, _ := format.ParseKey(rec.Key) // write deals with a bad key
		r.warn("a score in SSDB is no integer, and is read as SSDB reads it", "row", key.String(), "stored", fmt.Sprintf("%.40s", rec.Value), "read", string(score))
		rec.Value = score
	}
}

func (r *applier) warn(message string, args ...any) {
	r.warnings++
	if r.warnings <= maxWarnings {
		r.log.Warn(message, args...)
	} else if r.warnings == maxWarnings+1 {
		r.log.Warn("SSDB has more odd rows, which are not logged")
	}
}

// describeFlaws names the flaws, or returns "".
func (o ssdbQuirks) describeFlaws() string {
	return someOf(slices.Concat(slices.Collect(maps.Values(o.Broken)), slices.Collect(maps.Values(o.LongKeys))))
}

func someOf(all []string) string {
	slices.Sort(all)
	if len(all) <= namedAtMost {
		return strings.Join(all, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(all[:namedAtMost], ", "), len(all)-namedAtMost)
}

// flawReason is the reason of the state while there are flaws.
func (r *applier) flawReason() string {
	reason := "all is followed, but these cannot be copied exactly: " + r.flaws
	if len(r.quirks.Broken) > 0 {
		reason += "; in SSDB, fill each gap in such a queue with qset and then run qfix, or empty it with qclear and qfix in turn"
	}
	if len(r.quirks.LongKeys) > 0 {
		reason += "; delete such a key in SSDB"
	}
	return reason
}

// noteSize remembers a row whose value is larger than a client may send.
func (r *applier) noteSize(key binlog.Key, size int) {
	if size > command.MaxValue && len(r.quirks.Large) < maxOdds {
		r.quirks.Large[hex.EncodeToString(key)] = true
		r.oddsChanged = true
	}
}

// PromotionWarnings tells a person who promotes the node which rows will not behave as they
// did in SSDB. It is "" if there are none.
func (f *Follower) PromotionWarnings() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var caveats, large []string
	if f.applier.flaws != "" {
		caveats = append(caveats, "these are not as in SSDB: "+f.applier.flaws)
	}
	// A store that cannot be read has worse trouble, which the status shows.
	_ = f.eng.ReadLatest(func(v *engine.View) error {
		for id := range f.applier.quirks.Large {
			key, _ := hex.DecodeString(id) // noteSize has encoded it
			if row, _ := v.Stored(key); len(row.Value) > command.MaxValue {
				large = append(large, binlog.Key(key).String())
			}
		}
		return nil
	})
	if len(large) > 0 {
		caveats = append(caveats, fmt.Sprintf("these values are above %d MiB, so a client can read them but cannot send them whole: %s", command.MaxValue>>20, someOf(large)))
	}
	return strings.Join(caveats, "; ")
}
