package sidecar

import (
	"errors"
	"maps"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file adds the most recently changed rows to a sample. They are the likeliest
// to differ, since an SSDB that was restored or lost power lacks its newest writes.

// recentChanges is how many of the last changes before a session are in its sample.
const recentChanges = 1024

// compareRecentChanges compares the rows that changed last before the session began.
// In a full check it does nothing, because the other stages cover every row.
func (c *checker) compareRecentChanges() error {
	if !c.sample {
		return nil
	}

	f := c.follower
	queues := map[string]bool{}
	err := forEachRecentChange(f.eng, c.session.startStoreSeq, recentChanges, func(row binlog.Row) error {
		if row.Key.Type() == binlog.Queue {
			queues[string(row.Key.Name())] = true
			return nil
		}
		c.suspect(row.Key, len(row.Value))
		if row.Deadline != 0 && !c.upstreamIsSSDBJet {
			c.suspectDeadline(row.Key.Field())
		}
		return c.recheckSuspectsIfMany()
	})
	if err != nil {
		return err
	}

	names := slices.Collect(maps.Keys(queues))
	if err := f.withLock(func() error { return c.startProbes(names) }); err != nil {
		return err
	}
	return c.runProbes()
}

// forEachRecentChange calls visit with the row of each of the store's last count
// changes up to lastSeq. It leaves out those that the outbox no longer has.
func forEachRecentChange(eng *engine.Engine, lastSeq, count uint64, visit func(binlog.Row) error) error {
	afterSeq := lastSeq - min(lastSeq, count)
	afterSeq = max(afterSeq, eng.State().Oldest.Seq)

	err := forEachChange(eng, afterSeq, lastSeq, visit)
	if errors.Is(err, engine.ErrTrimmed) {
		return nil
	}
	return err
}

// forEachChange calls visit with the row of each change in (afterSeq, lastSeq].
func forEachChange(eng *engine.Engine, afterSeq, lastSeq uint64, visit func(binlog.Row) error) error {
	position, err := eng.SeekLog(afterSeq)
	if err != nil {
		return err
	}

	for position.Seq < lastSeq {
		// With a limit of one byte, this reads exactly one commit.
		encoded, err := eng.ReadLog(position, 1)
		if err != nil || len(encoded) == 0 {
			return err
		}
		commit, err := binlog.ParseCommit(encoded[0])
		if err != nil {
			return err
		}

		for _, change := range commit.Changes {
			if change.Seq <= afterSeq || change.Seq > lastSeq {
				continue
			}
			if err := visit(change.Row); err != nil {
				return err
			}
		}
		position = commit.End
	}
	return nil
}
