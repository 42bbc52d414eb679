package sidecar

import (
	"errors"
	"maps"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// recentChanges from before a connection are part of its sample.
const recentChanges = 1024

// recent compares the rows that changed last before this connection. An SSDB
// that was restored, or lost power, has lost its newest writes first of all.
func (c *checker) recent() error {
	if !c.sample {
		return nil
	}
	queues := map[string]bool{}
	err := eachChange(c.follower.eng, c.session.storeSeq, recentChanges, func(row binlog.Row) error {
		if row.Key.Type() == binlog.Queue {
			queues[string(row.Key.Name())] = true
			return nil
		}
		c.suspect(row.Key, len(row.Value))
		if row.Deadline != 0 && !c.native {
			c.suspectDeadline(row.Key.Field())
		}
		return c.judgeIfMany()
	})
	if err == nil {
		err = c.follower.withLock(func() error { return c.startProbes(slices.Collect(maps.Keys(queues)), "") })
	}
	if err != nil {
		return err
	}
	return c.runProbes()
}

// eachChange visits those of the n changes up to seq that the outbox still has.
func eachChange(eng *engine.Engine, seq, n uint64, visit func(binlog.Row) error) error {
	after := max(seq-min(seq, n), eng.State().Oldest.Seq)
	at, err := eng.SeekLog(after)
	for err == nil && at.Seq < seq {
		var records [][]byte
		if records, err = eng.ReadLog(at, 1); len(records) == 0 {
			break
		}
		var commit binlog.Commit
		commit, err = binlog.ParseCommit(records[0])
		for _, change := range commit.Changes {
			if err == nil && after < change.Seq && change.Seq <= seq {
				err = visit(change.Row)
			}
		}
		at = commit.End
	}
	if errors.Is(err, engine.ErrTrimmed) {
		return nil
	}
	return err
}
