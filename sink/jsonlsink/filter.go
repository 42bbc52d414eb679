package jsonlsink

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/glob"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// filter selects the rows that a Target writes, by Config.Types and Config.Match. An
// empty list or pattern selects everything.
type filter struct {
	// types is sorted and has no duplicates, so that equal filters have the same String.
	types   []binlog.Type
	pattern []byte
}

func newFilter(types []binlog.Type, pattern string) filter {
	sorted := slices.Sorted(slices.Values(types))
	return filter{types: slices.Compact(sorted), pattern: []byte(pattern)}
}

func (f filter) matches(key binlog.Key) bool {
	if len(f.types) > 0 && !slices.Contains(f.types, key.Type()) {
		return false
	}
	if len(f.pattern) == 0 {
		return true
	}
	if rowtype.Of(key.Type()).IsContainer() {
		return glob.Match(f.pattern, key.Name())
	}
	return glob.Match(f.pattern, key.Field())
}

// String describes the filter. The checkpoint file stores this text, so its form must
// not change.
func (f filter) String() string {
	var names []string
	for _, t := range f.types {
		names = append(names, t.String())
	}
	return fmt.Sprintf("types %q, match %q", strings.Join(names, ","), f.pattern)
}
