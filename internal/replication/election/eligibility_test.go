package election

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
)

// eligibleMember returns a member at seq in the last of its epochs.
func eligibleMember(seq uint64, epochs ...binlog.Epoch) lease.Member {
	position := binlog.Position{Epoch: epochs[len(epochs)-1], Seq: seq}
	return lease.Member{Dataset: 7, Eligible: true, Epochs: epochs, Position: position}
}

func TestWhoMayHaveTheLease(t *testing.T) {
	reason := errors.New("the reason")
	self := eligibleMember(20, 1, 2)
	other := func(m lease.Member, change func(*lease.Member)) []lease.Member {
		if change != nil {
			change(&m)
		}
		return []lease.Member{m}
	}
	ineligible := func(m *lease.Member) { m.Eligible = false }
	inSync := func(m *lease.Member) { m.InSync = true }
	later := func(m *lease.Member) { m.CommitTime = 1 }
	const ahead = "has newer data"

	for name, c := range map[string]struct {
		Facts
		want string
	}{
		"alone":                             {},
		"half copied":                       {Facts{Incomplete: reason}, "the reason"},
		"faulty":                            {Facts{Fault: reason}, "the reason"},
		"not writable":                      {Facts{WriteError: reason}, "the reason"},
		"cannot read the feed":              {Facts{FeedError: reason}, "the reason"},
		"has only just connected":           {Facts{Listening: true}, "yet to hear"},
		"level with another":                {Facts{Others: other(self, later)}, ""},
		"ahead of another":                  {Facts{Others: other(eligibleMember(19, 1, 2), later)}, ""},
		"ahead of an empty one":             {Facts{Others: other(lease.Member{Eligible: true}, nil)}, ""},
		"behind another":                    {Facts{Others: other(eligibleMember(21, 1, 2), nil)}, ahead},
		"behind one that cannot lead":       {Facts{Others: other(eligibleMember(21, 1, 2), ineligible)}, ""},
		"a later epoch with fewer changes":  {Facts{Others: other(eligibleMember(15, 1, 2, 3), nil)}, ahead},
		"a deposed leader has more changes": {Facts{Others: other(eligibleMember(99, 1), later)}, ""},
		"an older branch":                   {Facts{Others: other(eligibleMember(99, 1, 4), nil)}, ""},
		"a newer branch":                    {Facts{Others: other(eligibleMember(11, 1, 4), later)}, ahead},
		"a holder whose record is lost":     {Facts{Others: other(self, func(m *lease.Member) { m.HoldsLease = true })}, "holds the lease"},

		"taking over":           {Facts{Holding: true, Listening: true, Stalled: stallTimeout}, ""},
		"taking over, stalled":  {Facts{Holding: true, Stalled: 2 * stallTimeout}, "could not take the feed"},
		"taking over, faulty":   {Facts{Holding: true, Fault: reason}, "the reason"},
		"taking over, followed": {Facts{Holding: true, Others: other(eligibleMember(20, 1, 2, 3), nil)}, ""},

		"leading":                             {Facts{Holding: true, Leading: true, Others: other(self, inSync)}, ""},
		"leading, not writable":               {Facts{Holding: true, Leading: true, WriteError: reason}, "the reason"},
		"leading, faulty and alone":           {Facts{Holding: true, Leading: true, Fault: reason}, ""},
		"leading, faulty, a successor":        {Facts{Holding: true, Leading: true, Fault: reason, Others: other(self, inSync)}, "sound standby"},
		"leading, faulty, no one in SYNC":     {Facts{Holding: true, Leading: true, Fault: reason, Others: other(self, nil)}, ""},
		"leading, faulty, no one is eligible": {Facts{Holding: true, Leading: true, Fault: reason, Others: []lease.Member{{InSync: true}}}, ""},
	} {
		c.Self = self
		err := c.Check()
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: Check returns %v, want %q", name, err, c.want)
		}
	}
	if (Facts{Others: other(self, nil)}).Check() == nil {
		t.Error("an empty node may compete against one with data")
	}
}

func TestSomeMemberMayLeadWhateverTheClocksSay(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		branches := [][]binlog.Epoch{{1}}
		var group []lease.Member
		for epoch := binlog.Epoch(2); epoch < 7; epoch++ {
			parent := branches[rng.IntN(len(branches))]
			branches = append(branches, append(slices.Clone(parent), epoch))
			m := eligibleMember(rng.Uint64N(4), branches[rng.IntN(len(branches))]...)
			m.CommitTime = rng.Int64N(6)
			group = append(group, m)
		}
		candidates := 0
		for i, m := range group {
			others := slices.Delete(slices.Clone(group), i, i+1)
			if (Facts{Self: m, Others: others}).Check() == nil {
				candidates++
			}
		}
		if candidates == 0 {
			t.Fatalf("every member waits for another: %+v", group)
		}
	}
}
