package daemon

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/source"
)

// ResyncMode says what a resync may do.
type ResyncMode string

// The modes of Resync.
const (
	// ResyncPlain compares the store with its source, and copies what differs.
	ResyncPlain ResyncMode = ""
	// ResyncReplace deletes the data that is in the way. A replica gives up its dataset if its
	// feed holds another. A mirror gives up its own rows for those of its first peer. A master
	// or a relay that its own feed has refused replaces the dataset in that feed with its own.
	ResyncReplace ResyncMode = "replace"
	// ResyncMerge lets mirrors merge although they were apart for too long.
	ResyncMerge ResyncMode = "merge"
)

var errFollowsNothing = errors.New("this master follows nothing: run resync on a replica")

// resyncer runs the `resync` command. The running role knows how to copy from its upstreams.
type resyncer struct {
	view      *currentView
	followers *followers
}

func (r *resyncer) resync(mode ResyncMode) error {
	if mode != ResyncPlain && mode != ResyncReplace && mode != ResyncMerge {
		return errors.New("resync's mode is replace, merge or none")
	}
	view := r.view.Load()

	// If a feed that this node publishes holds another dataset, overwrite that feed, and leave
	// the store alone.
	for _, src := range r.followers.ownSources(view) {
		if mode == ResyncReplace && src.Status().State == source.Refused {
			src.Override()
			return nil
		}
	}

	if view.resync == nil {
		return errFollowsNothing
	}
	return view.resync(mode)
}
