package mirror

import (
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file names the entries that the package keeps in the store's local metadata,
// and encodes the binary ones. Local metadata is not replicated. A backup carries
// it, except for the names that begin with engine.NodeMetaPrefix.

// metaVersion is the version of these entries. The entries that are a bare number
// have no version of their own: that of the link's progress covers them.
const metaVersion = 1

const (
	// linkMetaPrefix begins the name of each link's progress.
	linkMetaPrefix = "mirror/link/"
	// replacementsMetaName holds how often a `resync --replace` has replaced the rows.
	replacementsMetaName = "mirror/replacements"
	// inheritanceMetaName holds a replica's Inheritance.
	inheritanceMetaName = engine.NodeMetaPrefix + "mirror/inherited"
)

// linkMetaName names the entry that holds a link's progress.
func linkMetaName(linkName string) string { return linkMetaPrefix + linkName }

// peerMetaName names the entry that holds when the store was last caught up with a peer.
func peerMetaName(peer binlog.DatasetID) string { return "mirror/peer/" + peer.String() }

// initialCopyMetaName names the entry that exists while a link is in an initial COPY.
func initialCopyMetaName(linkName string) string {
	return engine.NodeMetaPrefix + "mirror/filling/" + linkName
}

// loadProgress returns a link's stored progress, which is zero for a new link.
func loadProgress(v *engine.View, linkName string) (progress, error) {
	stored := v.LocalMeta(linkMetaName(linkName))
	if stored == nil {
		return progress{}, nil
	}

	var p progress
	in := codec.NewReader(stored)
	in.Version("mirror link", metaVersion)
	p.localPosition = codec.ReadPosition[binlog.Epoch](&in)
	p.replacements = in.Uint64()
	p.conflicts = in.Uint64()
	p.caughtUpBeforeCopy = int64(in.Uint64())
	p.replacing = in.Bool()
	p.peerRolledBack = in.Bool()
	in.Fail(p.checkpoint.UnmarshalBinary(in.Rest()))

	p.caughtUp = loadCaughtUp(v, p.checkpoint.Dataset)
	return p, in.Err()
}

// save stores all of p except caughtUp, which saveCaughtUp stores.
func (p progress) save(tx *engine.Tx, linkName string) {
	out := []byte{metaVersion}
	out = codec.AppendPosition(out, p.localPosition)
	out = binary.BigEndian.AppendUint64(out, p.replacements)
	out = binary.BigEndian.AppendUint64(out, p.conflicts)
	out = binary.BigEndian.AppendUint64(out, uint64(p.caughtUpBeforeCopy))
	out = codec.AppendBool(out, p.replacing)
	out = codec.AppendBool(out, p.peerRolledBack)
	out, _ = p.checkpoint.AppendBinary(out) // It never fails.
	tx.SetLocalMeta(linkMetaName(linkName), out)
}

// loadCaughtUp returns when the store last had all of a peer's writes, in Unix
// milliseconds, or 0 for a peer that is new to it. A promoted replica that does not
// know its old master's peers uses Inheritance.Since for each of them.
func loadCaughtUp(v *engine.View, peer binlog.DatasetID) int64 {
	stored := int64(readUint64Meta(v, peerMetaName(peer)))
	if stored != 0 || peer == 0 {
		return stored
	}
	inheritance, _, _ := ReadInheritance(v) // The node checks for an error when it starts to lead.
	return inheritance.Since
}

func saveCaughtUp(tx *engine.Tx, peer binlog.DatasetID, unixMilli int64) {
	writeUint64Meta(tx, peerMetaName(peer), uint64(unixMilli))
}

func loadReplacements(v *engine.View) uint64 { return readUint64Meta(v, replacementsMetaName) }

// incrementReplacements counts one more replacement of the rows, and returns the new count.
func incrementReplacements(tx *engine.Tx) uint64 {
	count := loadReplacements(&tx.View) + 1
	writeUint64Meta(tx, replacementsMetaName, count)
	return count
}

// readUint64Meta returns the number in an entry, or 0 if there is no such entry.
func readUint64Meta(v *engine.View, name string) uint64 {
	in := codec.NewReader(v.LocalMeta(name))
	return in.Uint64()
}

func writeUint64Meta(tx *engine.Tx, name string, n uint64) {
	tx.SetLocalMeta(name, binary.BigEndian.AppendUint64(nil, n))
}
