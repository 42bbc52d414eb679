package mirror

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Peer describes one link of a mirrored master to those who follow that master.
type Peer struct {
	// Feed is the peer's feed, without credentials.
	Feed string
	// Dataset is the peer's, and 0 if the link has not begun.
	Dataset binlog.DatasetID
	// RecordCaughtUp is when the master last had all of the peer's writes.
	CaughtUp time.Time
}

// Peer describes the link.
func (l *Link) Peer() Peer { return *l.peer.Load() }

// Inheritance is what a replica knows of its master's links. Once promoted, the
// replica needs it to say which links it lacks, and for the guard against old data.
type Inheritance struct {
	Version int `json:"version"`
	// Dataset is the master's.
	Dataset binlog.DatasetID `json:"dataset"`
	// Feeds are those that the master merged.
	Feeds []string `json:"feeds"`
	// Unknown says that the master never told, as release 1 does not.
	Unknown bool `json:"unknown,omitempty"`
	// Since stands in for the time at which the master last had all of a peer's
	// writes, if Unknown is set. It is in Unix milliseconds.
	Since int64 `json:"since,omitempty"`
}

const inheritanceMetaName = engine.NodeMetaPrefix + "mirror/inherited"

// ReadInheritance returns the stored Inheritance, and false if there is none.
func ReadInheritance(v *engine.View) (in Inheritance, found bool, err error) {
	note := v.LocalMeta(inheritanceMetaName)
	if note == nil {
		return in, false, nil
	}
	if json.Unmarshal(note, &in) != nil || in.Version != metaVersion {
		return in, false, fmt.Errorf("the note %q is in an unknown format: %w", inheritanceMetaName, codec.ErrVersion)
	}
	return in, true, nil
}

func (in Inheritance) save(tx *engine.Tx) {
	in.Version = metaVersion
	in.Dataset = tx.State().Dataset
	note, _ := json.Marshal(in) // it always encodes
	tx.SetLocalMeta(inheritanceMetaName, note)
}

// Inherit stores a master's links on its replica, which must hold all that the
// master had when it described them.
func Inherit(tx *engine.Tx, peers []Peer) {
	deleteLinkProgress(tx)
	var in Inheritance
	for _, peer := range peers {
		in.Feeds = append(in.Feeds, peer.Feed)
		if peer.Dataset != 0 {
			tx.SetLocalMeta(peerMetaName(peer.Dataset), binary.BigEndian.AppendUint64(nil, uint64(peer.CaughtUp.UnixMilli())))
		}
	}
	in.save(tx)
}

// deleteLinkProgress removes the places that the store reached when it was a master itself.
// With the fresh times of its present master, they would pass the guard against old data.
func deleteLinkProgress(tx *engine.Tx) {
	var names []string
	tx.ScanLocalMeta(func(name, _ []byte) {
		if strings.HasPrefix(string(name), linkMetaName("")) {
			names = append(names, string(name))
		}
	})
	for _, name := range names {
		tx.SetLocalMeta(name, nil)
	}
}

// InheritUnknown is for a replica that is about to be promoted. If its master
// never described its links, the time of the master's last commit is the latest
// at which it can have merged anything.
func InheritUnknown(tx *engine.Tx) {
	state := tx.State()
	in, _, _ := ReadInheritance(&tx.View) // a note that cannot be read tells nothing
	if state.Mirrored && in.Dataset != state.Dataset {
		Inheritance{Unknown: true, Since: time.Unix(0, state.CommitTime).UnixMilli()}.save(tx)
	}
}

// ForgetInheritance is for a master that has links of its own, or wants none.
func ForgetInheritance(tx *engine.Tx) {
	if tx.LocalMeta(inheritanceMetaName) != nil {
		tx.SetLocalMeta(inheritanceMetaName, nil)
	}
}
