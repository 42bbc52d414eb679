package mirror

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// AllowTallyCompaction tells the store when the slowest of its links was last
// caught up. Call it with all the links of the store, after Link.RecordCaughtUp.
//
// A mirrored counter keeps each master's increments in separate tallies. The store
// may compact a tally into the counter's base value only when no further increment
// to it can be on its way, which is true of tallies much older than this time.
func AllowTallyCompaction(store *engine.Engine, links []*Link) error {
	if len(links) == 0 {
		return nil
	}

	caughtUpTimes := make([]int64, len(links))
	for i, link := range links {
		// During COPY a link's time says when the COPY began, and not which writes
		// have arrived. Such a link counts as 0, which stops compaction.
		if p := link.currentProgress(); p.checkpoint.Complete() {
			caughtUpTimes[i] = p.caughtUp
		}
	}

	_, err := store.Write(func(tx *engine.Tx) error {
		tx.SetCaughtUp(slices.Min(caughtUpTimes))
		return nil
	})
	return err
}
