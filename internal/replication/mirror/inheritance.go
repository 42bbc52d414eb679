package mirror

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Inheritance is what the replica of a mirror has stored about its master's links.
//
// The replica needs it if it is promoted. It can then tell the operator which feeds
// it ought to merge. And once it has links of its own, checkTimeApart goes on from
// the times at which the old master was last caught up, instead of taking each peer
// for a new one.
type Inheritance struct {
	Version int `json:"version"`
	// Dataset is the master's dataset.
	Dataset binlog.DatasetID `json:"dataset"`
	// Feeds are the feeds that the master merged.
	Feeds []string `json:"feeds"`
	// Unknown says that the master never described its links. Release 1 never does.
	Unknown bool `json:"unknown,omitempty"`
	// Since is set along with Unknown. It is used for every peer as the time at which
	// the master was last caught up, in Unix milliseconds.
	Since int64 `json:"since,omitempty"`
}

// Peer is how a mirror describes one of its links to its replicas.
type Peer struct {
	// Feed is the address of the peer's feed, without credentials.
	Feed string
	// Dataset is the peer's dataset, or 0 if the link has merged nothing yet.
	Dataset binlog.DatasetID
	// CaughtUp is when the mirror last had all of the peer's writes.
	CaughtUp time.Time
}

// ReadInheritance returns the stored Inheritance, and whether there is one.
func ReadInheritance(v *engine.View) (inheritance Inheritance, found bool, err error) {
	stored := v.LocalMeta(inheritanceMetaName)
	if stored == nil {
		return inheritance, false, nil
	}
	if json.Unmarshal(stored, &inheritance) != nil || inheritance.Version != metaVersion {
		err = fmt.Errorf("the local metadata %q is in an unknown format: %w", inheritanceMetaName, codec.ErrVersion)
		return inheritance, false, err
	}
	return inheritance, true, nil
}

func (in Inheritance) save(tx *engine.Tx) {
	in.Version = metaVersion
	in.Dataset = tx.State().Dataset
	encoded, _ := json.Marshal(in) // This type always encodes.
	tx.SetLocalMeta(inheritanceMetaName, encoded)
}

// Inherit stores a master's links on its replica. The replica must hold every write
// that the master had when it described them, or the times would claim too much.
func Inherit(tx *engine.Tx, peers []Peer) {
	deleteLinkProgress(tx)

	var inheritance Inheritance
	for _, peer := range peers {
		inheritance.Feeds = append(inheritance.Feeds, peer.Feed)
		if peer.Dataset != 0 {
			saveCaughtUp(tx, peer.Dataset, peer.CaughtUp.UnixMilli())
		}
	}
	inheritance.save(tx)
}

// deleteLinkProgress removes the progress that is left from a time when the store
// was a master itself. After a promotion, a link would otherwise resume from that
// old checkpoint, and the recent times that it has inherited would let it pass
// checkTimeApart.
func deleteLinkProgress(tx *engine.Tx) {
	var names []string
	tx.ScanLocalMeta(func(name, _ []byte) {
		if strings.HasPrefix(string(name), linkMetaPrefix) {
			names = append(names, string(name))
		}
	})
	for _, name := range names {
		tx.SetLocalMeta(name, nil)
	}
}

// InheritUnknown is called on a replica that is about to be promoted. If its master
// was a mirror and never described its links, it stores an Inheritance that says
// so. The time of the master's last commit then serves as the time at which it was
// caught up, since it cannot have merged anything later.
func InheritUnknown(tx *engine.Tx) {
	state := tx.State()
	stored, _, _ := ReadInheritance(&tx.View) // One that cannot be read counts as absent.
	if state.Mirrored && stored.Dataset != state.Dataset {
		lastCommit := time.Unix(0, state.CommitTime)
		Inheritance{Unknown: true, Since: lastCommit.UnixMilli()}.save(tx)
	}
}

// ForgetInheritance removes the stored Inheritance. A promoted replica calls it once
// its own links are working, or when the operator has it lead without links.
func ForgetInheritance(tx *engine.Tx) {
	if tx.LocalMeta(inheritanceMetaName) != nil {
		tx.SetLocalMeta(inheritanceMetaName, nil)
	}
}
