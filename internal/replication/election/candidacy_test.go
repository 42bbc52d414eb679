package election

import (
	"errors"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
)

func TestNodesWithMoreDataCompeteFirst(t *testing.T) {
	held := lease.Record{Token: "other"}
	released := lease.Record{}
	for name, c := range map[string]struct {
		record             lease.Record
		mine, empty, fault bool
		atOnce             bool
	}{
		"a lease that ran out":                {record: held, atOnce: true},
		"a handover, also after a fault":      {record: released, fault: true, atOnce: true},
		"the last leader after a NATS outage": {record: held, mine: true, fault: true, atOnce: true},
		"a rival after a NATS outage":         {record: held, fault: true},
		"a node without data":                 {record: released, empty: true},
	} {
		now := time.Now()
		node := Candidacy{HeadStart: time.Second}
		if c.fault {
			node.Observe(false, errors.New("NATS is away"), now)
		}
		node.Observe(true, nil, now)
		if got := node.Due(c.record, c.mine, c.empty, now.Add(time.Second/2)); got != c.atOnce {
			t.Errorf("%s: competes within the head start: %v, want %v", name, got, c.atOnce)
		}
		// Failures that keep coming must not delay the node for ever.
		node.Observe(false, errors.New("a server is frozen"), now.Add(2*time.Second))
		if !node.Due(c.record, c.mine, c.empty, now.Add(2*time.Second)) {
			t.Errorf("%s: never competes", name)
		}
	}
}
