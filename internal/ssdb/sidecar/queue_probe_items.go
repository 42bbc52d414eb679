package sidecar

import (
	"maps"
	"slices"
)

func (p *queueProbe) judgeItems(t queueHistory, reads []*queueRead, ours itemReader) error {
	left := func() (n int64) {
		for _, s := range p.todo {
			n += s.len()
		}
		return n
	}
	before := left()
	set := t.setIndexes()
	p.todo = without(without(p.todo, indexRange{0, p.core.first - 1}), indexRange{p.core.last + 1, maxIndex})
	if p.core.len() == 0 {
		p.todo = nil
	}
	for _, r := range reads {
		if len(r.items) > 0 && len(p.todo) > 0 {
			if err := p.judgePage(t, r, set, ours); err != nil {
				return err
			}
		}
	}
	if p.done() || left() < before {
		p.stalls = 0
		return nil
	}
	if len(t.moves) > 0 && !p.mismatch {
		p.stalls++
		return nil
	}
	return p.stall()
}

// judgePage tries a page at each place where it can have been read. Items that
// moves wrote are passed over: the stream gives those their right values.
func (p *queueProbe) judgePage(t queueHistory, r *queueRead, set map[int64]bool, ours itemReader) error {
	places := map[int64]bool{}
	for _, s := range t.during(r.at.from, r.at.to+1) {
		if r.offset < 0 {
			places[s.span().last+1+r.offset] = true
		} else {
			places[s.span().first+r.offset] = true
		}
	}
	starts := slices.Sorted(maps.Keys(places))
	n := int64(len(r.items))
	first := starts[0]
	last := starts[len(starts)-1]
	have := map[int64]string{}
	err := ours(p.core.intersect(indexRange{first, last + n - 1}), func(index int64, value []byte) bool {
		have[index] = string(value)
		return true
	})
	if err != nil {
		return err
	}
	right := func(index, start int64) bool {
		value, ok := have[index]
		return set[index] || ok && value == r.items[index-start]
	}
	inside := true
	for _, start := range starts {
		page := p.core.intersect(indexRange{start, start + n - 1})
		index := page.first
		for index <= page.last && right(index, start) {
			index++
		}
		if page.len() == 0 {
			inside = false
		} else if index > page.last {
			p.todo = without(p.todo, page)
			return nil
		}
	}
	if !inside {
		return nil
	}
	p.mismatch = true
	// What every place agrees on is certain.
	sure := p.core.intersect(indexRange{last, first + n - 1})
	for _, s := range slices.Clone(p.todo) {
		s = s.intersect(sure)
		index := s.first
		for ; index <= s.last; index++ {
			value := r.items[index-first]
			if p.mends && slices.ContainsFunc(starts, func(start int64) bool { return r.items[index-start] != value }) {
				break
			}
			if !right(index, first) {
				p.fix(index, value)
			}
		}
		p.todo = without(p.todo, indexRange{s.first, index - 1})
	}
	return nil
}

func (p *queueProbe) fix(index int64, value string) {
	p.wrong++
	if p.mends {
		p.guessed = !p.pushed
		if p.fixes == nil {
			p.fixes = map[int64]string{}
		}
		p.fixes[index] = value
	}
}
