package sidecar

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file tells real differences from replication lag, for plain keys, hashes,
// sorted sets and deadlines.
//
// Pages of those are compared with no regard for the stream, so a row may differ
// only because its latest change has not arrived yet. Such a row is a suspect. To
// decide, the check starts to watch the stream for that row, reads it from SSDB
// again, and waits until the copy has caught up. If a record has named the row by
// then, the stream is keeping it right. If none has, the row has not changed since it
// was read, and a difference is real.

// The suspects are rechecked as soon as there are this many, or their values are this large.
const (
	maxSuspects     = 4 * stepRows
	maxSuspectBytes = 16 * stepBytes
)

// suspect adds a row to the suspects. valueSize estimates the size of its value in SSDB.
func (c *checker) suspect(key binlog.Key, valueSize int) {
	storedKey := format.AppendKey(nil, key)
	c.suspects[string(storedKey)] = struct{}{}
	c.suspectBytes += valueSize
}

// suspectDeadline adds the deadline of a plain key to the suspects.
func (c *checker) suspectDeadline(key []byte) {
	storedKey := format.AppendMemberKey(nil, []byte(format.ExpirySet), key)
	c.suspects[string(storedKey)] = struct{}{}
}

func (c *checker) recheckSuspectsIfMany() error {
	if len(c.suspects) < maxSuspects && c.suspectBytes < maxSuspectBytes {
		return nil
	}
	return c.recheckSuspects()
}

// A suspectRow is a row or a deadline that is being read from SSDB again.
type suspectRow struct {
	storedKey string
	key       binlog.Key
	kind      format.Kind

	// found and value are SSDB's reply.
	found bool
	value []byte
}

// request returns the request that reads the row from SSDB.
func (s suspectRow) request() []string {
	name := string(s.key.Name())
	field := string(s.key.Field())
	if s.kind == format.Deadline {
		return []string{"zget", format.ExpirySet, field}
	}
	switch s.key.Type() {
	case binlog.KV:
		return []string{"get", field}
	case binlog.Hash:
		return []string{"hget", name, field}
	case binlog.ZSet:
		return []string{"zget", name, field}
	default:
		// Queues are compared by probes, and SSDB has no other type.
		panic(fmt.Sprintf("sidecar: a row of type %v cannot be a suspect", s.key.Type()))
	}
}

// takeSuspects returns the suspects, and empties their set. They are sorted by
// stored key, so that a missing plain key is repaired before its deadline.
func (c *checker) takeSuspects() ([]suspectRow, error) {
	storedKeys := slices.Sorted(maps.Keys(c.suspects))
	clear(c.suspects)
	c.suspectBytes = 0

	suspects := make([]suspectRow, len(storedKeys))
	for i, storedKey := range storedKeys {
		key, kind, err := format.ParseKey([]byte(storedKey))
		if err != nil {
			return nil, err
		}
		suspects[i] = suspectRow{storedKey: storedKey, key: key, kind: kind}
	}
	return suspects, nil
}

// recheckSuspects decides on all the suspects so far. It reports those that really
// differ and, if the check repairs, corrects them.
func (c *checker) recheckSuspects() error {
	suspects, err := c.takeSuspects()
	if err != nil || len(suspects) == 0 {
		return err
	}

	f := c.follower
	changed := map[string]bool{}
	for _, s := range suspects {
		changed[s.storedKey] = false
	}
	f.mu.Lock()
	f.applier.watched = changed
	f.mu.Unlock()

	if err := c.readSuspects(suspects); err != nil {
		return err
	}
	if err := c.catchUp(); err != nil {
		return err
	}

	// The lock is held across all the writes, so no record is applied between them.
	return f.withLock(func() error {
		f.applier.watched = nil
		for len(suspects) > 0 {
			err := f.write(func(tx *engine.Tx) error {
				for len(suspects) > 0 && tx.LoggedBytes() < stepBytes {
					if !changed[suspects[0].storedKey] {
						c.resolveSuspect(tx, suspects[0])
					}
					suspects = suspects[1:]
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// readSuspects fills in what SSDB holds for each suspect.
func (c *checker) readSuspects(suspects []suspectRow) error {
	requests := make([][]string, len(suspects))
	for i, s := range suspects {
		requests[i] = s.request()
	}
	return c.conn.pipeline(requests, func(i int, reply [][]byte) error {
		if len(reply) > 0 {
			suspects[i].found = true
			suspects[i].value = bytes.Clone(reply[0])
		}
		return nil
	})
}

// resolveSuspect compares a suspect that has not changed since it was read from SSDB.
func (c *checker) resolveSuspect(tx *engine.Tx, remote suspectRow) {
	if remote.kind == format.Deadline {
		c.resolveDeadline(tx, remote)
		return
	}
	if remote.found && remote.key.Type() == binlog.ZSet {
		remote.value, _ = format.CleanScore(remote.value)
	}

	local, exists := tx.Stored(remote.key)
	if exists == remote.found && bytes.Equal(local.Value, remote.value) {
		return
	}
	if !remote.found && local.Expired(tx.Now()) && !c.repairs {
		// The key has expired here too, so a client finds it on neither side.
		return
	}

	switch {
	case !exists:
		c.addDifference(remote.key, "missing here")
	case !remote.found:
		c.addDifference(remote.key, "not in SSDB")
	default:
		c.addDifference(remote.key, "value differs")
	}

	if !c.repairs {
		return
	}
	if remote.found {
		op := binlog.Row{Key: remote.key}.Op()
		c.follower.applier.put(tx, op, remote.key, remote.value)
	} else {
		tx.Delete(remote.key)
	}
}

// resolveDeadline is resolveSuspect for a deadline. A deadline whose key does not
// exist is no difference, since no client can see it. A repair still records it.
func (c *checker) resolveDeadline(tx *engine.Tx, remote suspectRow) {
	var deadline int64
	if remote.found {
		deadline = format.ParseDeadline(remote.value)
	}
	if local, exists := tx.Stored(remote.key); exists && local.Deadline != deadline {
		c.addDifference(remote.key, "deadline differs")
	}
	if c.repairs {
		c.follower.applier.setDeadline(tx, remote.key, deadline)
	}
}
