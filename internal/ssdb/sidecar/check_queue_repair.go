package sidecar

import (
	"maps"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file changes a local queue to match what a repairing probe has found in SSDB.
// Follower.mu is held throughout, so no record is applied between its writes.

// repairQueue writes the items that the probe has found to differ in this round. Once
// the probe is done, it also removes the items that SSDB has popped.
func (c *checker) repairQueue(p *queueProbe) error {
	if err := c.writeCorrections(p); err != nil {
		return err
	}
	if !p.done() {
		return nil
	}
	return c.trimQueue(p)
}

func (c *checker) writeCorrections(p *queueProbe) error {
	a := c.follower.applier
	name := []byte(p.name)
	corrections := p.corrections
	p.corrections = nil

	indexes := slices.Sorted(maps.Keys(corrections))
	for page := range slices.Chunk(indexes, itemsPerPage) {
		err := c.follower.write(func(tx *engine.Tx) error {
			for _, index := range page {
				a.put(tx, binlog.OpQPushBack, itemKey(name, index), []byte(corrections[index]))
			}
			if p.guessed {
				a.setGuessed(name, true)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// trimQueue removes the local items beyond the ends that the probe has found, and
// stores whether the indexes of the rest are a guess.
func (c *checker) trimQueue(p *queueProbe) error {
	f := c.follower
	name := []byte(p.name)
	keep := p.state.indexes()
	// An earlier guess remains one, unless a push has shown the indexes since.
	guessed := p.guessed || (f.applier.isGuessed(name) && !p.sawPush)

	for {
		var local indexRange
		err := f.eng.ReadLatest(func(v *engine.View) error {
			local, _ = queueRange(v, name)
			return nil
		})
		if err != nil {
			return err
		}

		surplus := subtractRange([]indexRange{local}, keep)
		upToDate := len(surplus) == 0 && guessed == f.applier.isGuessed(name)
		if upToDate || local.len() == 0 {
			return nil
		}

		err = f.write(func(tx *engine.Tx) error {
			// While all queues count as guessed, setGuessed changes nothing. Read the
			// result back, or this loop would never end.
			f.applier.setGuessed(name, guessed)
			guessed = f.applier.isGuessed(name)

			for _, part := range surplus {
				if part.first <= keep.last || keep.len() == 0 {
					popFromFront(tx, name, part)
				} else {
					popFromBack(tx, name, part)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

// popFromFront removes one step's worth of the items in a range, from its front.
func popFromFront(tx *engine.Tx, name []byte, part indexRange) {
	for _, key := range keysAfter(&tx.View, itemKey(name, part.first-1), itemKey(name, part.last)) {
		tx.Remove(binlog.OpQPopFront, key)
	}
}

// popFromBack removes one step's worth of the items in a range, from its back.
func popFromBack(tx *engine.Tx, name []byte, part indexRange) {
	lowest := max(part.first, part.last-stepRows)
	for index := part.last; index >= lowest; index-- {
		tx.Remove(binlog.OpQPopBack, itemKey(name, index))
	}
}
