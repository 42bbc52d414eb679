package engine

import (
	"math/rand/v2"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// A key before the rows would make a COPY slow down as the store grows.
func TestRowsSortBeforeAllOtherKeys(t *testing.T) {
	e := mustLead(t, Options{}, LeadOptions{Mirrored: true, KeepExpired: true})
	rng := rand.New(rand.NewPCG(1, 0))
	m := newModel()
	seen := map[byte]bool{}
	for range 300 {
		mustWrite(t, e, func(tx *Tx) {
			m.applyRandomChange(rng, tx)
			tx.SetLocalMeta("note", []byte("text"))
		})
		mustRead(t, e, func(v *View) {
			v.walk(leveldb.Range{Limit: []byte{0xff}}, false, func(key, _ []byte) bool {
				seen[key[0]] = true
				return true
			})
		})
	}
	for _, rows := range rowtype.All[binlog.Type]() {
		delete(seen, byte(rows))
	}
	if len(seen) != 8 {
		t.Errorf("the writes made %d of the 8 other kinds of key", len(seen))
	}
	for first := range seen {
		if first <= lastRowTag {
			t.Errorf("keys that begin with %q sort before a row", first)
		}
	}
}
