package chunk

import (
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

const (
	minBudget     = 256 << 10
	initialBudget = 2 << 20
	maxBudget     = 16 << 20

	// The budget grows after an answer that took less than fastAnswer, and shrinks
	// after one that took more than slowAnswer. Each step is by growthFactor.
	fastAnswer   = time.Second
	slowAnswer   = 3 * time.Second
	growthFactor = 4
)

// pacer chooses the size of a COPY's next request from how the last one went.
type pacer struct {
	// budget is the next Request.Budget. It grows until a network with a long round
	// trip is kept busy, and shrinks before a slow network is overloaded.
	budget int
	// digestLimit is the next DigestBuilder.Limit.
	digestLimit int
}

func newPacer() pacer {
	return pacer{budget: initialBudget, digestLimit: initialBudget / growthFactor}
}

// adjust takes the outcome of a request with these digests: its answer covered the
// keys up to reached, and took the time elapsed.
func (p *pacer) adjust(digests []Digest, reached binlog.Key, elapsed time.Duration) {
	if elapsed < fastAnswer {
		p.budget = min(growthFactor*p.budget, maxBudget)
	} else if elapsed > slowAnswer {
		p.budget = max(p.budget/growthFactor, minBudget)
	}

	// Digests that an answer does not reach must be computed and sent again. So the
	// next request has about as many as this answer used, or more if it used them all.
	firstUnused := slices.IndexFunc(digests, func(d Digest) bool { return d.Through.Compare(reached) > 0 })
	if firstUnused < 0 {
		p.digestLimit = min(growthFactor*p.digestLimit, 2*p.budget)
	} else {
		bytesPerDigest := p.digestLimit / len(digests)
		p.digestLimit = max(bytesPerDigest*firstUnused, rangeBytes)
	}
}
