package engine

import (
	"math/rand/v2"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// A key that sorted before the rows would make a COPY slow down as the store grows. See keys.go.
func TestRowsSortBeforeAllOtherKeys(t *testing.T) {
	// The tombstones have the lowest prefix of the other keys, as the end of this test checks.
	for _, tag := range rowtype.All[byte]() {
		if tag >= prefixTombstone {
			t.Fatalf("the row type %s has the tag %q: give it an unused tag below %q in package rowtype and in binlog, "+
				"because the engine's other keys begin there and must sort after all rows (see keys.go)",
				rowtype.Of(tag).Name, tag, prefixTombstone)
		}
	}

	e := mustLead(t, Options{}, LeadOptions{Mirrored: true, KeepExpired: true})
	rng := rand.New(rand.NewPCG(1, 0))
	m := newModel()
	prefixes := map[byte]bool{}
	for range 300 {
		mustWrite(t, e, func(tx *Tx) {
			m.applyRandomChange(rng, tx)
			tx.SetLocalMeta("name", []byte("value"))
		})
		mustRead(t, e, func(v *View) {
			v.walk(allKeys(), false, func(key, _ []byte) bool {
				prefixes[key[0]] = true
				return true
			})
		})
	}

	for _, tag := range rowtype.All[byte]() {
		delete(prefixes, tag)
	}
	if len(prefixes) != 8 {
		t.Errorf("the writes made %d of the 8 other kinds of key", len(prefixes))
	}
	for prefix := range prefixes {
		if prefix < prefixTombstone {
			t.Errorf("keys that begin with %q sort among the tags that are kept for rows", prefix)
		}
	}
}
