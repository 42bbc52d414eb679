package sidecar

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A scorePage is our members of a sorted set, by score, after a place.
type scorePage struct {
	name string
	// member and score are the place, empty at the start.
	member, score string
	ours          []scored
	full          bool
}

type scored struct {
	member string
	score  int64
	// order sorts as the sorted set does.
	order []byte
}

func (p *scorePage) fill(v *engine.View) {
	var r engine.Range
	if score, err := strconv.ParseInt(p.score, 10, 64); err == nil {
		r.From = engine.Above(engine.ScoreBound(score, []byte(p.member)))
	}
	p.ours = nil
	v.ScanScores([]byte(p.name), r, func(member []byte, score int64) bool {
		p.ours = append(p.ours, scored{string(member), score, engine.ScoreBound(score, member)})
		return len(p.ours) < stepRows
	})
	p.full = len(p.ours) == stepRows
}

func (p *scorePage) limit() int {
	if p.full || p.name == format.ExpirySet {
		return stepRows
	}
	return len(p.ours) + extraPageRows
}

// compareScores takes SSDB's answer, and moves the page on to where the shorter
// of the two sides ends. It reports whether there is more.
func (c *checker) compareScores(p *scorePage, answer [][]byte) (bool, error) {
	ours := p.ours
	theirsFull := len(answer)/2 >= p.limit()
	suspect := func(member string) { c.suspect(binlog.ZSetKey([]byte(p.name), []byte(member)), 0) }
	for ; len(answer) >= 2 && (len(ours) > 0 || !p.full); answer = answer[2:] {
		order := engine.ScoreBound(format.ParseScore(answer[1]), answer[0])
		for ; len(ours) > 0 && bytes.Compare(ours[0].order, order) < 0; ours = ours[1:] {
			suspect(ours[0].member)
		}
		if len(ours) == 0 && p.full {
			break
		}
		if len(ours) > 0 && bytes.Equal(ours[0].order, order) {
			ours = ours[1:]
		} else {
			suspect(string(answer[0]))
		}
		p.member, p.score = string(answer[0]), string(answer[1])
		c.report.Rows++
	}
	if !theirsFull {
		for _, m := range ours {
			suspect(m.member)
		}
		ours = nil
	}
	if p.full && len(ours) == 0 {
		last := p.ours[len(p.ours)-1]
		p.member, p.score = last.member, strconv.FormatInt(last.score, 10)
	}
	return (p.full || theirsFull) && !c.sample, nil
}

// compareDeadlines is compareScores for SSDB's deadlines. Those that only we
// have are found with the keys.
func (c *checker) compareDeadlines(p *scorePage, answer [][]byte) (more bool, err error) {
	more = len(answer)/2 >= p.limit() && !c.sample
	return more, c.follower.eng.ReadLatest(func(v *engine.View) error {
		for ; len(answer) >= 2; answer = answer[2:] {
			deadline := format.ParseDeadline(answer[1])
			if row, _ := v.Stored(binlog.KVKey(answer[0])); row.Deadline != deadline {
				c.suspectDeadline(answer[0])
			}
			p.member, p.score = string(answer[0]), string(answer[1])
		}
		return nil
	})
}

func (c *checker) sortedSets() error {
	err := c.eachName(binlog.ZSet, "zlist", func(names []string) error {
		return c.scores(slices.DeleteFunc(names, func(name string) bool { return name == format.ExpirySet }), c.compareScores)
	})
	if err != nil {
		return err
	}
	// A deadline can be held against ours only once its key is there.
	if err := c.judgeSuspects(); err != nil {
		return err
	}
	return c.scores([]string{format.ExpirySet}, c.compareDeadlines)
}

func (c *checker) scores(names []string, compare func(*scorePage, [][]byte) (bool, error)) error {
	var todo []*scorePage
	for _, name := range names {
		todo = append(todo, &scorePage{name: name})
	}
	for len(todo) > 0 {
		var requests [][]string
		err := c.follower.eng.Read(func(v *engine.View) error {
			for rows := 0; len(requests) < len(todo) && rows < 4*stepRows; {
				p := todo[len(requests)]
				p.fill(v)
				rows += p.limit()
				requests = append(requests, []string{"zscan", p.name, p.member, p.score, "", strconv.Itoa(p.limit())})
			}
			return nil
		})
		if err != nil {
			return err
		}
		var again []*scorePage
		err = c.conn.ask(requests, func(i int, answer [][]byte) error {
			more, err := compare(todo[i], answer)
			todo[i].ours = nil
			if more {
				again = append(again, todo[i])
			}
			return err
		})
		if err == nil {
			err = c.judgeIfMany()
		}
		todo = append(again, todo[len(requests):]...)
		if err != nil {
			return err
		}
	}
	return nil
}
