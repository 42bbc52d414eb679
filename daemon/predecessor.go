package daemon

import (
	"encoding/json"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// followedNote names the master that a replica last followed. If the replica is
// forced to lead without a broker, it must later tell that master from one that was
// promoted meanwhile.
type followedNote struct {
	Version int           `json:"version"`
	Master  binlog.NodeID `json:"master"`
}

const followedNoteName = engine.NodeMetaPrefix + "followed"

// masterOf returns the node that a batch's latest data came from, or 0.
func masterOf(b binlog.Batch) binlog.NodeID {
	if n := len(b.Commits); n > 0 {
		return b.Commits[n-1].Node
	}
	return b.Node
}

func (n *Node) saveFollowed(master binlog.NodeID) error {
	note, _ := json.Marshal(followedNote{Version: noteVersion, Master: master}) // it always encodes
	_, err := n.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(followedNoteName, note)
		return nil
	})
	return err
}

// describePredecessor describes the master that this node was told to replace at decided.
func (n *Node) describePredecessor(decided time.Time) (*source.Predecessor, error) {
	note, _, err := loadNote[followedNote](n, followedNoteName)
	return &source.Predecessor{Decided: decided, Writer: note.Master}, err
}
