package daemon

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
)

// fitMember returns a member at seq in the last of its epochs.
func fitMember(seq uint64, epochs ...binlog.Epoch) lease.Member {
	return lease.Member{Dataset: 7, Eligible: true, Epochs: epochs, Position: binlog.Position{Epoch: epochs[len(epochs)-1], Seq: seq}}
}

func TestWhoMayHaveTheLease(t *testing.T) {
	reason := errors.New("the reason")
	self := fitMember(20, 1, 2)
	other := func(m lease.Member, change func(*lease.Member)) []lease.Member {
		if change != nil {
			change(&m)
		}
		return []lease.Member{m}
	}
	unfit := func(m *lease.Member) { m.Eligible = false }
	inSync := func(m *lease.Member) { m.InSync = true }
	later := func(m *lease.Member) { m.CommitTime = 1 }
	const ahead = "has newer data"

	for name, c := range map[string]struct {
		fitness
		want string
	}{
		"alone":                             {},
		"half copied":                       {fitness{unfinished: reason}, "the reason"},
		"flawed":                            {fitness{flaw: reason}, "the reason"},
		"not writable":                      {fitness{failure: reason}, "the reason"},
		"cannot read the feed":              {fitness{feed: reason}, "the reason"},
		"has only just connected":           {fitness{listening: true}, "yet to hear"},
		"level with another":                {fitness{others: other(self, later)}, ""},
		"ahead of another":                  {fitness{others: other(fitMember(19, 1, 2), later)}, ""},
		"ahead of an empty one":             {fitness{others: other(lease.Member{Eligible: true}, nil)}, ""},
		"behind another":                    {fitness{others: other(fitMember(21, 1, 2), nil)}, ahead},
		"behind one that cannot lead":       {fitness{others: other(fitMember(21, 1, 2), unfit)}, ""},
		"a later epoch with fewer changes":  {fitness{others: other(fitMember(15, 1, 2, 3), nil)}, ahead},
		"a deposed leader has more changes": {fitness{others: other(fitMember(99, 1), later)}, ""},
		"an older branch":                   {fitness{others: other(fitMember(99, 1, 4), nil)}, ""},
		"a newer branch":                    {fitness{others: other(fitMember(11, 1, 4), later)}, ahead},
		"a holder whose record is lost":     {fitness{others: other(self, func(m *lease.Member) { m.Holder = true })}, "holds the lease"},

		"taking over":           {fitness{holding: true, listening: true, stalled: stallTime}, ""},
		"taking over, stalled":  {fitness{holding: true, stalled: 2 * stallTime}, "could not take the feed"},
		"taking over, flawed":   {fitness{holding: true, flaw: reason}, "the reason"},
		"taking over, followed": {fitness{holding: true, others: other(fitMember(20, 1, 2, 3), nil)}, ""},

		"leading":                         {fitness{holding: true, leading: true, others: other(self, inSync)}, ""},
		"leading, not writable":           {fitness{holding: true, leading: true, failure: reason}, "the reason"},
		"leading, flawed and alone":       {fitness{holding: true, leading: true, flaw: reason}, ""},
		"leading, flawed, an heir":        {fitness{holding: true, leading: true, flaw: reason, others: other(self, inSync)}, "sound standby"},
		"leading, flawed, no one in SYNC": {fitness{holding: true, leading: true, flaw: reason, others: other(self, nil)}, ""},
		"leading, flawed, no one is fit":  {fitness{holding: true, leading: true, flaw: reason, others: []lease.Member{{InSync: true}}}, ""},
	} {
		c.self = self
		err := c.objection()
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: the objection is %v, want %q", name, err, c.want)
		}
	}
	if (fitness{others: other(self, nil)}).objection() == nil {
		t.Error("an empty node may stand against one with data")
	}
}

func TestSomeMemberMayStandWhateverTheClocksSay(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		branches := [][]binlog.Epoch{{1}}
		var group []lease.Member
		for epoch := binlog.Epoch(2); epoch < 7; epoch++ {
			parent := branches[rng.IntN(len(branches))]
			branches = append(branches, append(slices.Clone(parent), epoch))
			m := fitMember(rng.Uint64N(4), branches[rng.IntN(len(branches))]...)
			m.CommitTime = rng.Int64N(6)
			group = append(group, m)
		}
		standing := 0
		for i, m := range group {
			others := slices.Delete(slices.Clone(group), i, i+1)
			if (fitness{self: m, others: others}).objection() == nil {
				standing++
			}
		}
		if standing == 0 {
			t.Fatalf("every member waits for another: %+v", group)
		}
	}
}
