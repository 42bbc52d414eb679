package source

import (
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

func at(epoch binlog.Epoch, seq uint64) binlog.Position {
	return binlog.Position{Epoch: epoch, Seq: seq}
}

const self, other = 1, 2

var store = State{
	Checkpoint: binlog.Checkpoint{Dataset: 7, Position: at(0xb, 20), Cursor: binlog.EndKey()},
	History:    binlog.History{at(0xa, 0), at(0xb, 10)},
	Node:       self,
}

func TestVerdictOnTheTail(t *testing.T) {
	tail := func(dataset binlog.DatasetID, writer binlog.NodeID, p binlog.Position) transport.Tail {
		return transport.Tail{Dataset: dataset, Writer: writer, Position: p}
	}
	ahead := tail(7, self, at(0xb, 25))
	branch := tail(7, self, at(0xc, 25))
	successor := tail(7, other, at(0xc, 25))
	seen := func(epoch binlog.Epoch) *Predecessor { return &Predecessor{Seen: true, Epoch: epoch} }
	unseen := &Predecessor{Decided: time.Unix(2, 0)}
	before := time.Unix(1, 0)
	after := time.Unix(3, 0)
	for name, c := range map[string]struct {
		situation
		want verdict
	}{
		"no tail":                      {situation{}, resume},
		"own, behind":                  {situation{tail: tail(7, self, at(0xb, 15))}, resume},
		"a predecessor's, in history":  {situation{tail: tail(7, other, at(0xa, 10))}, resume},
		"past the end of an old epoch": {situation{tail: tail(7, other, at(0xa, 11))}, fence},
		"another dataset":              {situation{tail: tail(8, other, at(0xb, 15))}, refuse},
		"another dataset, overridden":  {situation{tail: tail(8, other, at(0xb, 15)), override: true}, overrule},
		"a wiped mirror":               {situation{tail: tail(8, other, at(0xc, 5)), mirrored: true}, overrule},
		"a second mirror on one feed":  {situation{tail: tail(8, other, at(0xc, 5)), mirrored: true, rival: true}, refuse},
		"power cut":                    {situation{tail: ahead, continues: true}, replay},
		"power cut, then writes":       {situation{tail: ahead, leading: true}, overrule},
		"rolled back":                  {situation{tail: branch}, overrule},
		"rolled back, strict":          {situation{tail: branch, strict: true}, fence},
		"a copied folder took over":    {situation{tail: branch, leading: true, wrote: true}, fence},
		"succeeded":                    {situation{tail: successor, continues: true}, fence},
		"taking over":                  {situation{tail: successor, continues: true, takeover: true}, replay},
		"taking over across a gap":     {situation{tail: successor, takeover: true}, fence},
		"a live writer":                {situation{tail: tail(7, other, at(0xb, 20)), rival: true}, fence},
		"a relay that was copied anew": {situation{tail: branch, relay: true, wrote: true}, overrule},
		"a relay on a master's feed":   {situation{tail: tail(7, other, at(0xb, 20)), relay: true}, refuse},
		"promoted, first":              {situation{tail: successor, continues: true, takeover: true, predecessor: seen(0xc)}, replay},
		"promoted, second":             {situation{tail: successor, continues: true, takeover: true, predecessor: seen(0xb)}, fence},
		"promoted, its answer lost":    {situation{tail: branch, continues: true, takeover: true, predecessor: seen(0xb), claimed: true}, replay},
		"forced, first":                {situation{tail: successor, override: true, predecessor: seen(0xc)}, overrule},
		"forced, second":               {situation{tail: successor, override: true, predecessor: seen(0xb)}, fence},
		"forced, the master went on":   {situation{tail: tail(7, other, at(0xa, 11)), override: true, predecessor: unseen, tailTime: after}, overrule},
		"forced, an earlier master":    {situation{tail: successor, override: true, predecessor: unseen, tailTime: before}, overrule},
		"forced, a later master":       {situation{tail: successor, override: true, predecessor: unseen, tailTime: after}, fence},
		"forced, the master restarted": {situation{tail: successor, override: true, predecessor: &Predecessor{Decided: before, Writer: successor.Writer}, tailTime: after}, overrule},
		"forced by the first release":  {situation{tail: successor, override: true, predecessor: &Predecessor{}, tailTime: before}, fence},
		"a relay on a live feed":       {situation{tail: successor, relay: true, rival: true}, refuse},
	} {
		c.store = store
		c.hasTail = c.tail.Dataset != 0
		if got := c.decide(); got != c.want {
			t.Errorf("%s: verdict %d, want %d", name, got, c.want)
		}
	}
}

func TestAnotherEditionBeginsTheStreamAfresh(t *testing.T) {
	for name, c := range map[string]struct {
		situation
		want bool
	}{
		"no tail":                    {situation{}, false},
		"the store's edition":        {situation{hasTail: true}, false},
		"another edition":            {situation{hasTail: true, tail: transport.Tail{Edition: 5}}, true},
		"revised, the tail aged out": {situation{revised: true}, true},
	} {
		if got := c.newEdition(); got != c.want {
			t.Errorf("%s: newEdition() = %v", name, got)
		}
	}
}

func TestCoversComparesPositionsWhole(t *testing.T) {
	for _, c := range []struct {
		at, p binlog.Position
		want  bool
	}{
		{at(0xb, 15), at(0xb, 15), true},
		{at(0xb, 14), at(0xb, 15), false},
		{at(0xb, 10), at(0xa, 10), true},
		{at(0xa, 10), at(0xb, 10), false},
		{at(0xb, 20), at(0xa, 11), false},
		{at(0xc, 99), at(0xb, 15), false},
	} {
		if got := store.covers(c.at, c.p); got != c.want {
			t.Errorf("covers(%v, %v) = %v", c.at, c.p, got)
		}
	}
}
