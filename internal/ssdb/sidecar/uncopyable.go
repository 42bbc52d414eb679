package sidecar

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// This file tracks data in SSDB that no copy can equal. There are two kinds:
//
//   - A broken queue contradicts itself. For example, its size is 3 but its second
//     item is missing, as ssdb-repair can leave it.
//   - A long key is a plain key with more bytes than our store allows.
//
// All other rows are still followed, served and published. But the state is not SYNC
// for as long as SSDB holds such data, and the reason tells an operator what to do.

const (
	// maxNamesInMessage is how many queues, keys or values one message names.
	maxNamesInMessage = 5
	// maxWarnings is how many warnings about malformed rows one session logs.
	maxWarnings = 20
)

func (a *applier) isBroken(queue []byte) bool {
	return len(a.quirks.Broken) > 0 && a.quirks.Broken[hex.EncodeToString(queue)] != ""
}

// setBroken records why a queue is broken. An empty reason says that it no longer is.
func (a *applier) setBroken(queue, reason string) {
	var description string
	if reason != "" {
		description = fmt.Sprintf("queue %q (%s)", queue, reason)
	}
	a.setUncopyable(a.quirks.Broken, hex.EncodeToString([]byte(queue)), description)
}

// brokenQueues returns the names of the broken queues.
func (a *applier) brokenQueues() (names []string) {
	for id := range a.quirks.Broken {
		name, _ := hex.DecodeString(id) // It was encoded by setBroken.
		names = append(names, string(name))
	}
	return names
}

// setLongKey records whether SSDB has a certain plain key that is too long for our store.
func (a *applier) setLongKey(key []byte, present bool) {
	var description string
	if present {
		description = fmt.Sprintf("key %.40q (it has %d bytes, and a key here may have %d)",
			key, len(key), binlog.MaxName)
	}
	id := sha256.Sum256(key)
	a.setUncopyable(a.quirks.LongKeys, hex.EncodeToString(id[:]), description)
}

// setUncopyable adds an entry to one of the two maps, or removes it if the
// description is empty. An entry that exists keeps its first description.
func (a *applier) setUncopyable(entries map[string]string, id, description string) {
	listed := entries[id] != ""
	switch {
	case listed && description == "":
		delete(entries, id)
		a.quirksChanged = true
	case !listed && description != "":
		entries[id] = description
		a.quirksChanged = true
		a.log.Error("SSDB holds data that cannot be copied exactly; all other rows are followed", "what", description)
	}
}

// skipRecord handles a record whose key could not be parsed. A plain key can only
// fail by its length, and is tracked as a long key. Any other such key is malformed,
// so no client of SSDB can read its row either, and the copy is right without it.
func (a *applier) skipRecord(rec format.Record, parseErr error) {
	if rec.Command != format.Set && rec.Command != format.Del {
		a.warn("skipped a stored key that SSDB's own commands cannot read", "reason", parseErr)
		return
	}
	keyWithoutTag := rec.Key[1:]
	a.setLongKey(keyWithoutTag, rec.Command == format.Set)
}

// warn logs a warning about a malformed row, unless there have been too many.
func (a *applier) warn(message string, args ...any) {
	a.warnings++
	if a.warnings <= maxWarnings {
		a.log.Warn(message, args...)
	} else if a.warnings == maxWarnings+1 {
		a.log.Warn("SSDB has more malformed rows, which are not logged")
	}
}

// describeUncopyable lists the broken queues and long keys, or returns "" if there
// are none.
func (q ssdbQuirks) describeUncopyable() string {
	descriptions := slices.Collect(maps.Values(q.Broken))
	descriptions = slices.AppendSeq(descriptions, maps.Values(q.LongKeys))
	return joinFirstFew(descriptions)
}

// uncopyableReason returns the reason that the status shows while SSDB holds
// uncopyable data.
func (a *applier) uncopyableReason() string {
	reason := "all other rows are followed, but these cannot be copied exactly: " + a.uncopyable
	if len(a.quirks.Broken) > 0 {
		reason += "; in SSDB, fill each gap in such a queue with qset and then run qfix, " +
			"or empty it with qclear and qfix in turn"
	}
	if len(a.quirks.LongKeys) > 0 {
		reason += "; delete such a key in SSDB"
	}
	return reason
}

// joinFirstFew sorts names and lists the first few, as in "a, b, c, d, e and 2 more".
func joinFirstFew(names []string) string {
	slices.Sort(names)
	if len(names) <= maxNamesInMessage {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamesInMessage], ", "), len(names)-maxNamesInMessage)
}
