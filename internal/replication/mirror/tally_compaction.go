package mirror

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// AllowTallyCompaction tells the store when the slowest of its links was last caught up,
// which lets it fold the tallies that are much older. Call it with all the links
// of the store, after Link.RecordCaughtUp.
func AllowTallyCompaction(store *engine.Engine, links []*Link) error {
	if len(links) == 0 {
		return nil
	}
	times := make([]int64, len(links))
	for i, l := range links {
		// During COPY a link's time says when the COPY began, not what has arrived.
		if p := l.currentProgress(); p.checkpoint.Complete() {
			times[i] = p.caughtUp
		}
	}
	_, err := store.Write(func(tx *engine.Tx) error {
		tx.SetCaughtUp(slices.Min(times))
		return nil
	})
	return err
}
