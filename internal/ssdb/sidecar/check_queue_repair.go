package sidecar

import (
	"maps"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// mendQueue stores a probe's fixes and, once it is done, pops what SSDB has.
func (c *checker) mendQueue(p *queueProbe) error {
	f := c.follower
	name := []byte(p.name)
	if !p.mends {
		return nil
	}
	fixes := p.fixes
	p.fixes = nil
	for indexes := range slices.Chunk(slices.Sorted(maps.Keys(fixes)), itemsPerPage) {
		err := f.write(func(tx *engine.Tx) error {
			for _, index := range indexes {
				f.applier.put(tx, binlog.OpQPushBack, format.ItemKey(name, uint64(index)), []byte(fixes[index]))
			}
			f.applier.setGuessed(name, p.guessed || f.applier.isGuessed(name))
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !p.done() {
		return nil
	}
	keep := p.shape.span()
	guessed := p.guessed || f.applier.isGuessed(name) && !p.pushed
	for {
		var ours indexRange
		if err := f.eng.ReadLatest(func(v *engine.View) error {
			ours, _ = ends(v, name)
			return nil
		}); err != nil {
			return err
		}
		extra := without([]indexRange{ours}, keep)
		if len(extra) == 0 && guessed == f.applier.isGuessed(name) || ours.len() == 0 {
			return nil
		}
		err := f.write(func(tx *engine.Tx) error {
			f.applier.setGuessed(name, guessed)
			guessed = f.applier.isGuessed(name)
			for _, s := range extra {
				after := format.ItemKey(name, uint64(s.first-1))
				through := format.ItemKey(name, uint64(s.last))
				if s.first <= keep.last || keep.len() == 0 {
					for _, key := range keysAfter(&tx.View, after, through) {
						tx.Remove(binlog.OpQPopFront, key)
					}
					continue
				}
				for index := s.last; index >= max(s.first, s.last-stepRows); index-- {
					tx.Remove(binlog.OpQPopBack, format.ItemKey(name, uint64(index)))
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}
