package datacmd

import (
	"github.com/ssdbjet/ssdbjet/internal/base/glob"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file matches names against the glob patterns of KEYS and of MATCH, and
// limits what that can cost. One match takes up to the pattern's length times the
// name's length in comparisons.

const (
	// maxPattern is the length of the longest pattern, in bytes.
	maxPattern = 4 << 10
	// comparisonsPerStep is how many comparisons count as one step of a scan.
	comparisonsPerStep = 256
)

// matchAll is the pattern that every name matches.
var matchAll = []byte("*")

func checkPattern(pattern []byte) error {
	if len(pattern) > maxPattern {
		return reply.BadRequestf("a pattern may have at most %d bytes", maxPattern)
	}
	return nil
}

// match reports whether name matches pattern. It charges the Meter for the worst case.
func (c *Context) match(pattern, name []byte) bool {
	if c.Meter != nil {
		c.Meter.AddWork(len(pattern) * len(name) / comparisonsPerStep)
	}
	return glob.Match(pattern, name)
}

// patternRange returns the range of the names that begin with the pattern's
// literal prefix. No name outside it can match.
func patternRange(pattern []byte) engine.Range {
	prefixed := leveldb.PrefixRange(glob.Prefix(pattern))
	return engine.Range{From: prefixed.Start, Below: prefixed.Limit}
}
