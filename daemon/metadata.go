package daemon

import (
	"encoding/json"
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// noteVersion is the version of each of the daemon's notes in the store.
const noteVersion = 1

// loadNote returns the note under name, and false if there is none.
func loadNote[T roleNote | followedNote | findingNote | slaveofNote](n *Node, name string) (note T, found bool, err error) {
	err = n.store.ReadLatest(func(v *engine.View) error {
		stored := v.LocalMeta(name)
		var head struct{ Version int }
		if found = stored != nil; found && (json.Unmarshal(stored, &head) != nil || head.Version != noteVersion || json.Unmarshal(stored, &note) != nil) {
			return fmt.Errorf("the note %q in %s is in an unknown format: %w", name, n.config.Dir, codec.ErrVersion)
		}
		return nil
	})
	return note, found, err
}
