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

const thisNode, otherNode = 1, 2

// sampleStore is at b:20. Its epoch a ended at seq 10.
var sampleStore = State{
	Checkpoint: binlog.Checkpoint{Dataset: 7, Position: at(0xb, 20), Cursor: binlog.EndKey()},
	History:    binlog.History{at(0xa, 0), at(0xb, 10)},
	Node:       thisNode,
}

func TestAttachDecision(t *testing.T) {
	tail := func(dataset binlog.DatasetID, writer binlog.NodeID, p binlog.Position) transport.Tail {
		return transport.Tail{Dataset: dataset, Writer: writer, Position: p}
	}
	ahead := tail(7, thisNode, at(0xb, 25))
	branch := tail(7, thisNode, at(0xc, 25))
	successor := tail(7, otherNode, at(0xc, 25))
	seen := func(epoch binlog.Epoch) *Predecessor { return &Predecessor{Seen: true, Epoch: epoch} }
	unseen := &Predecessor{Decided: time.Unix(2, 0)}
	before := time.Unix(1, 0)
	after := time.Unix(3, 0)
	for name, c := range map[string]struct {
		attachInput
		want attachAction
	}{
		"no tail":                      {attachInput{}, attachResume},
		"own, behind":                  {attachInput{tail: tail(7, thisNode, at(0xb, 15))}, attachResume},
		"a predecessor's, in history":  {attachInput{tail: tail(7, otherNode, at(0xa, 10))}, attachResume},
		"past the end of an old epoch": {attachInput{tail: tail(7, otherNode, at(0xa, 11))}, attachFence},
		"another dataset":              {attachInput{tail: tail(8, otherNode, at(0xb, 15))}, attachRefuse},
		"another dataset, overridden": {
			attachInput{tail: tail(8, otherNode, at(0xb, 15)), override: true}, attachOverwrite,
		},
		"a wiped mirror": {
			attachInput{tail: tail(8, otherNode, at(0xc, 5)), mirrored: true}, attachOverwrite,
		},
		"a second mirror on one feed": {
			attachInput{tail: tail(8, otherNode, at(0xc, 5)), mirrored: true, hasRival: true}, attachRefuse,
		},
		"power cut":                 {attachInput{tail: ahead, replayable: true}, attachReplay},
		"power cut, then writes":    {attachInput{tail: ahead, leading: true}, attachOverwrite},
		"rolled back":               {attachInput{tail: branch}, attachOverwrite},
		"rolled back, strict":       {attachInput{tail: branch, strict: true}, attachFence},
		"a copied folder took over": {attachInput{tail: branch, leading: true, ownedFeed: true}, attachFence},
		"succeeded":                 {attachInput{tail: successor, replayable: true}, attachFence},
		"taking over":               {attachInput{tail: successor, replayable: true, takeover: true}, attachReplay},
		"taking over across a gap":  {attachInput{tail: successor, takeover: true}, attachFence},
		"a live writer": {
			attachInput{tail: tail(7, otherNode, at(0xb, 20)), hasRival: true}, attachFence,
		},
		"a relay that was copied again": {attachInput{tail: branch, relay: true, ownedFeed: true}, attachOverwrite},
		"a relay on a master's feed":    {attachInput{tail: tail(7, otherNode, at(0xb, 20)), relay: true}, attachRefuse},
		"promoted, first": {
			attachInput{tail: successor, replayable: true, takeover: true, predecessor: seen(0xc)}, attachReplay,
		},
		"promoted, second": {
			attachInput{tail: successor, replayable: true, takeover: true, predecessor: seen(0xb)}, attachFence,
		},
		"promoted, its answer lost": {
			attachInput{tail: branch, replayable: true, takeover: true, predecessor: seen(0xb), tailIsOwnClaim: true}, attachReplay,
		},
		"forced, first": {
			attachInput{tail: successor, override: true, predecessor: seen(0xc)}, attachOverwrite,
		},
		"forced, second": {
			attachInput{tail: successor, override: true, predecessor: seen(0xb)}, attachFence,
		},
		"forced, the master went on": {
			attachInput{tail: tail(7, otherNode, at(0xa, 11)), override: true, predecessor: unseen, tailTime: after}, attachOverwrite,
		},
		"forced, an earlier master": {
			attachInput{tail: successor, override: true, predecessor: unseen, tailTime: before}, attachOverwrite,
		},
		"forced, a later master": {
			attachInput{tail: successor, override: true, predecessor: unseen, tailTime: after}, attachFence,
		},
		"forced, the master restarted": {
			attachInput{tail: successor, override: true, predecessor: &Predecessor{Decided: before, Writer: successor.Writer}, tailTime: after}, attachOverwrite,
		},
		"forced by the first release": {
			attachInput{tail: successor, override: true, predecessor: &Predecessor{}, tailTime: before}, attachFence,
		},
		"a relay on a live feed": {attachInput{tail: successor, relay: true, hasRival: true}, attachRefuse},
	} {
		c.store = sampleStore
		c.hasTail = c.tail.Dataset != 0
		if got := c.decide(); got != c.want {
			t.Errorf("%s: action %d, want %d", name, got, c.want)
		}
	}
}

func TestAnotherEditionNeedsANewBase(t *testing.T) {
	for name, c := range map[string]struct {
		attachInput
		want bool
	}{
		"no tail":                        {attachInput{}, false},
		"the store's edition":            {attachInput{hasTail: true}, false},
		"another edition":                {attachInput{hasTail: true, tail: transport.Tail{Edition: 5}}, true},
		"new edition, the tail aged out": {attachInput{editionChanged: true}, true},
	} {
		if got := c.needsNewBase(); got != c.want {
			t.Errorf("%s: needsNewBase() = %v", name, got)
		}
	}
}

func TestCoversComparesEpochsByTheHistory(t *testing.T) {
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
		if got := sampleStore.covers(c.at, c.p); got != c.want {
			t.Errorf("covers(%v, %v) = %v", c.at, c.p, got)
		}
	}
}
