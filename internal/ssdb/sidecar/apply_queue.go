package sidecar

import (
	"encoding/hex"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

func ends(v *engine.View, name []byte) (indexRange, int64) {
	first, last, size := v.QueueEnds(name)
	if size == 0 {
		return indexRange{format.FirstIndex, format.FirstIndex - 1}, 0
	}
	return indexRange{int64(first), int64(last)}, size
}

func (r *applier) applyMove(tx *engine.Tx, name []byte, m queueOp, value []byte) error {
	p := r.probes[string(name)]
	broken := r.isBroken(name)
	if m.command == format.QSet && !broken && (r.isGuessed(name) || p != nil && p.guessed) {
		return errUnplaced(string(name))
	}
	held := r.needsRepair && (r.trusted == "" || string(name) > r.trusted) || p != nil && p.mends
	ours, _ := ends(&tx.View, name)
	switch {
	case broken:
		// No probe will find this queue's ends, so it takes each move as well as it can.
		held = ours.len() == 0
	case held:
	case !ours.fits(m):
		// The queue is not what we took it for. Hold its pops, and probe it.
		p = newProbe(string(name), indexRange{}, -1, true)
		r.probes[p.name] = p
		r.Checked = false
		held = true
		if !r.isGuessed(name) {
			r.Addr = "" // this log is not the one we followed, so any row may differ
		}
	case m.isPush():
		r.setGuessed(name, false)
	}
	if p != nil {
		p.moves = append(p.moves, m)
	}
	switch {
	case m.command.HasValue():
		r.put(tx, m.command.Op(), format.ItemKey(name, uint64(m.index)), value)
	case held:
	case m.command == format.QPopFront:
		tx.Remove(binlog.OpQPopFront, format.ItemKey(name, uint64(ours.first)))
	default:
		tx.Remove(binlog.OpQPopBack, format.ItemKey(name, uint64(ours.last)))
	}
	return nil
}

func (r *applier) isGuessed(name []byte) bool {
	return len(r.quirks.Guessed) > 0 && (r.quirks.Guessed[""] || r.quirks.Guessed[hex.EncodeToString(name)])
}

func (r *applier) setGuessed(name []byte, guessed bool) {
	if r.isGuessed(name) == guessed || r.quirks.Guessed[""] {
		return
	}
	r.oddsChanged = true
	switch id := hex.EncodeToString(name); {
	case !guessed:
		delete(r.quirks.Guessed, id)
	case len(r.quirks.Guessed) < maxOdds:
		r.quirks.Guessed[id] = true
	default:
		r.quirks.Guessed = map[string]bool{"": true}
	}
}
