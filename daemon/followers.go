package daemon

import (
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// followers knows all the ways in which others follow a node: through its home feed, through
// the feed that it relays to, and as SSDB slaves.
//
// The store is opened with followers.checkLevel as an option, so this part is made first, and
// its fields are filled in during Start.
type followers struct {
	store  *engine.Engine
	view   *currentView
	slaves *ssdbSlaves
	// relay is nil unless the node is a replica with a feed of its own.
	relay *source.Source
}

// ownSources returns the sources that the node runs while it has the given view.
func (f *followers) ownSources(view *roleView) (sources []*source.Source) {
	if view.source != nil {
		sources = append(sources, view.source)
	}
	if f.relay != nil {
		sources = append(sources, f.relay)
	}
	return sources
}
