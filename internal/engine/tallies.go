package engine

import "time"

// SetCaughtUp notes that the store has every write that its peers had at since,
// in Unix milliseconds, or with 0 that this is not known. Old tallies are folded
// only by this time, so a master that is cut off stops folding.
func (tx *Tx) SetCaughtUp(since int64) { tx.caughtUp = since * int64(time.Millisecond) }
