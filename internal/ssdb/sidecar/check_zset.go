package sidecar

import (
	"bytes"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file compares sorted sets with SSDB, and also deadlines, which SSDB keeps in a
// sorted set. SSDB can scan a sorted set only by score, so the pages are in that
// order. A row that differs here is only a suspect (see check_suspects.go).

// maxPipelinedMembers is about how many members one pipeline of requests asks for.
const maxPipelinedMembers = 4 * stepRows

func (c *checker) compareSortedSets() error {
	err := c.forEachNamePage(binlog.ZSet, "zlist", func(names []string) error {
		var pagers []containerPager
		for _, name := range names {
			// SSDB lists its set of deadlines as if it were a client's sorted set.
			if name != format.ExpirySet {
				pagers = append(pagers, &scorePage{name: name})
			}
		}
		return c.comparePages(pagers, maxPipelinedMembers)
	})
	if err != nil {
		return err
	}

	// A deadline can be compared only once its key exists here, so first repair any
	// keys that are missing.
	if err := c.recheckSuspects(); err != nil {
		return err
	}
	return c.comparePages([]containerPager{&deadlinePage{}}, maxPipelinedMembers)
}

// A scoreCursor is a position in a sorted set, in the form that SSDB's zscan takes.
// Both parts are empty at the start of the set.
type scoreCursor struct{ member, score string }

// request returns the request for up to limit members after the cursor.
func (sc scoreCursor) request(name string, limit int) []string {
	return []string{"zscan", name, sc.member, sc.score, "", strconv.Itoa(limit)}
}

// A scorePage holds the local members of a sorted set that follow a cursor.
type scorePage struct {
	name    string
	cursor  scoreCursor
	members []scoredMember
}

type scoredMember struct {
	member string
	score  int64
	// sortKey sorts by score and then by member, as the sorted set does.
	sortKey []byte
}

// isFull reports whether more local members may follow those in the page.
func (p *scorePage) isFull() bool { return len(p.members) == stepRows }

// limit returns the most members that SSDB is asked for.
func (p *scorePage) limit() int {
	if p.isFull() {
		return stepRows
	}
	return len(p.members) + extraPageRows
}

// load implements containerPager. The cost is in members.
func (p *scorePage) load(v *engine.View) (request []string, cost int) {
	var within engine.Range
	if score, err := strconv.ParseInt(p.cursor.score, 10, 64); err == nil {
		within.From = engine.Above(engine.ScoreBound(score, []byte(p.cursor.member)))
	}

	p.members = nil
	v.ScanScores([]byte(p.name), within, func(member []byte, score int64) bool {
		p.members = append(p.members, scoredMember{
			member:  string(member),
			score:   score,
			sortKey: engine.ScoreBound(score, member),
		})
		return !p.isFull()
	})
	return p.cursor.request(p.name, p.limit()), p.limit()
}

// compare implements containerPager. In the reply, members and scores alternate.
//
// Either side's page may be cut off by its limit, and nothing is known of that side
// beyond its last member. So the comparison stops, and the cursor is left, at the
// first such end.
func (p *scorePage) compare(c *checker, reply [][]byte) (more bool, err error) {
	localFull := p.isFull()
	remoteFull := len(reply)/2 >= p.limit()
	suspect := func(member string) { c.suspect(binlog.ZSetKey([]byte(p.name), []byte(member)), 0) }

	local := p.members
	for ; len(reply) >= 2; reply = reply[2:] {
		member := reply[0]
		score := reply[1]
		sortKey := engine.ScoreBound(format.ParseScore(score), member)

		// SSDB lacks the local members that sort before this one, at least with our score.
		for len(local) > 0 && bytes.Compare(local[0].sortKey, sortKey) < 0 {
			suspect(local[0].member)
			local = local[1:]
		}
		if len(local) == 0 && localFull {
			break
		}

		if len(local) > 0 && bytes.Equal(local[0].sortKey, sortKey) {
			local = local[1:]
		} else {
			suspect(string(member))
		}
		p.cursor = scoreCursor{member: string(member), score: string(score)}
		c.report.Rows++
	}

	if !remoteFull {
		for _, m := range local {
			suspect(m.member)
		}
		local = nil
	}
	if localFull && len(local) == 0 {
		last := p.members[len(p.members)-1]
		p.cursor = scoreCursor{member: last.member, score: strconv.FormatInt(last.score, 10)}
	}

	p.members = nil // Free the members, since many pagers exist at once.
	return (localFull || remoteFull) && !c.sample, nil
}

// A deadlinePage pages through SSDB's ExpirySet, and compares each deadline with the
// one in our row. Deadlines that only we have are found by comparePlainKeys.
type deadlinePage struct{ cursor scoreCursor }

// load implements containerPager. We have no such sorted set, so it reads nothing.
func (p *deadlinePage) load(*engine.View) (request []string, cost int) {
	return p.cursor.request(format.ExpirySet, stepRows), stepRows
}

// compare implements containerPager. In the reply, keys and deadlines alternate.
func (p *deadlinePage) compare(c *checker, reply [][]byte) (more bool, err error) {
	more = len(reply)/2 >= stepRows && !c.sample
	err = c.follower.eng.ReadLatest(func(v *engine.View) error {
		for ; len(reply) >= 2; reply = reply[2:] {
			key := reply[0]
			score := reply[1]
			if row, _ := v.Stored(binlog.KVKey(key)); row.Deadline != format.ParseDeadline(score) {
				c.suspectDeadline(key)
			}
			p.cursor = scoreCursor{member: string(key), score: string(score)}
		}
		return nil
	})
	return more, err
}
