package source

import (
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

func TestCommitsInAGapAreNotAcknowledged(t *testing.T) {
	list := gapList{{after: at(0xa, 8), through: at(0xb, 12)}}
	for name, c := range map[string]struct {
		after, p binlog.Position
		want     bool
	}{
		"the last commit before it": {at(0xa, 8), at(0xa, 8), false},
		"its first commit":          {at(0xa, 9), at(0xa, 9), true},
		"its last commit":           {at(0xb, 12), at(0xb, 12), true},
		"the first commit after it": {at(0xb, 13), at(0xb, 13), false},
		"a flush that ends before":  {at(0xa, 2), at(0xa, 8), false},
		"a flush across it":         {at(0xa, 8), at(0xb, 20), true},
		"a flush before any answer": {binlog.Position{}, at(0xb, 20), true},
		"a flush that begins after": {at(0xb, 12), at(0xb, 20), false},
	} {
		if got := list.overlaps(sampleStore, c.after, c.p); got != c.want {
			t.Errorf("%s: overlaps = %v", name, got)
		}
	}
}

func TestNoGapIsForgotten(t *testing.T) {
	var list gapList
	for seq := uint64(10); seq < 1000; seq += 2 {
		list = list.with(gap{after: at(0xb, seq), through: at(0xb, seq+1)})
	}
	if len(list) > maxGaps || !list.overlaps(sampleStore, at(0xb, 11), at(0xb, 11)) {
		t.Errorf("the first gap is not among the %d that are kept", len(list))
	}
}
