package sidecar

import (
	"maps"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// mendQueue stores a probe's fixes and, once it is done, pops what SSDB has.
func (c *check) mendQueue(p *probe) error {
	f := c.f
	name := []byte(p.name)
	if !p.mends {
		return nil
	}
	fixes := p.fixes
	p.fixes = nil
	for indexes := range slices.Chunk(slices.Sorted(maps.Keys(fixes)), pageItems) {
		err := f.store(func(tx *engine.Tx) error {
			for _, index := range indexes {
				f.r.put(tx, binlog.OpQPushBack, format.ItemKey(name, uint64(index)), []byte(fixes[index]))
			}
			f.r.setGuessed(name, p.guessed || f.r.isGuessed(name))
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
	guessed := p.guessed || f.r.isGuessed(name) && !p.pushed
	for {
		var ours span
		if err := f.eng.ReadLatest(func(v *engine.View) error {
			ours, _ = ends(v, name)
			return nil
		}); err != nil {
			return err
		}
		extra := without([]span{ours}, keep)
		if len(extra) == 0 && guessed == f.r.isGuessed(name) || ours.len() == 0 {
			return nil
		}
		err := f.store(func(tx *engine.Tx) error {
			f.r.setGuessed(name, guessed)
			guessed = f.r.isGuessed(name)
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
