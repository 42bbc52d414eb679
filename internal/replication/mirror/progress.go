package mirror

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// progress is what a link stores, atomically with what it has merged.
type progress struct {
	checkpoint binlog.Checkpoint
	// localPosition is this store's position once it had merged up to at. If that has left
	// its history, the store was rebuilt from another and may lack what at claims.
	localPosition binlog.Position
	// replacements is the store's count of them when the latest COPY opened. Any
	// since then may have removed what at claims.
	replacements uint64
	conflicts    uint64
	// caughtUp is when this store last had all of the peer's, in Unix
	// milliseconds. It is stored by the peer's dataset, whatever its URL.
	caughtUp int64

	// These describe the COPY under way. parted is caughtUp from before it, and 0
	// for a new peer; rewound says that the peer's store has gone back in time.
	caughtUpBeforeCopy        int64
	replacing, peerRolledBack bool
}

// beginCopy begins the COPY of which b is the first batch. caughtUp is what the store
// knows of that batch's dataset.
func (p *progress) beginCopy(b binlog.Batch, o resyncMode, caughtUp int64, now time.Time) {
	if b.Checkpoint.Dataset != p.checkpoint.Dataset {
		// The order to replace was not for the rows of a peer that has been wiped since.
		p.caughtUpBeforeCopy = caughtUp
		p.replacing = false
		p.peerRolledBack = false
	} else if p.checkpoint.Position != (binlog.Position{}) && !b.History.Contains(p.checkpoint.Position, b.Checkpoint.Position) {
		p.peerRolledBack = true
	}
	if p.checkpoint.Complete() {
		p.caughtUpBeforeCopy = caughtUp
	}
	p.caughtUp = cmp.Or(caughtUp, now.UnixMilli())
	if o != noResync {
		p.caughtUp = now.UnixMilli()
		p.replacing = o == resyncReplace
		p.peerRolledBack = false
	}
}

// finishBatch stores the progress that a merged batch has made.
func (p *progress) finishBatch(tx *engine.Tx, name string, b binlog.Batch, conflicts uint64) {
	if p.replacing && b.Synced {
		p.replacements = countReplacement(tx)
		// The log still holds the writes that were given up. A peer that has yet to
		// read them would merge them, and hand them back.
		tx.NewEdition()
	}
	p.conflicts += conflicts
	p.checkpoint = b.Checkpoint
	p.localPosition = tx.Position()
	if b.Synced {
		p.replacing = false
		p.peerRolledBack = false
	}
	p.save(tx, name, b.Reset)
}

const (
	// metaVersion covers a link's note, and the counts that it is read with.
	metaVersion          = 1
	replacementsMetaName = "mirror/replacements"
)

func linkMetaName(name string) string { return "mirror/link/" + name }

func peerMetaName(peer binlog.DatasetID) string { return "mirror/peer/" + peer.String() }

// readUint64Meta returns the number in a note, and 0 if there is no such note.
func readUint64Meta(v *engine.View, name string) uint64 {
	in := codec.NewReader(v.LocalMeta(name))
	return in.Uint64()
}

// loadCaughtUp returns when the store last had all of a peer's writes, in Unix
// milliseconds, and 0 for a peer that is new to it.
func loadCaughtUp(v *engine.View, peer binlog.DatasetID) int64 {
	if known := int64(readUint64Meta(v, peerMetaName(peer))); known != 0 || peer == 0 {
		return known
	}
	in, _, _ := ReadInheritance(v) // the node checks this note when it starts to lead
	return in.Since
}

func loadReplacements(v *engine.View) uint64 { return readUint64Meta(v, replacementsMetaName) }

func countReplacement(tx *engine.Tx) uint64 {
	count := loadReplacements(&tx.View) + 1
	tx.SetLocalMeta(replacementsMetaName, binary.BigEndian.AppendUint64(nil, count))
	return count
}

func loadProgress(v *engine.View, name string) (progress, error) {
	note := v.LocalMeta(linkMetaName(name))
	if note == nil {
		return progress{}, nil
	}
	in := codec.NewReader(note)
	in.Version("mirror link", metaVersion)
	p := progress{
		localPosition: codec.ReadPosition[binlog.Epoch](&in),
		replacements:  in.Uint64(), conflicts: in.Uint64(), caughtUpBeforeCopy: int64(in.Uint64()),
		replacing: in.Bool(), peerRolledBack: in.Bool(),
	}
	in.Fail(p.checkpoint.UnmarshalBinary(in.Rest()))
	p.caughtUp = loadCaughtUp(v, p.checkpoint.Dataset)
	return p, in.Err()
}

// save stores p, and with timed its caughtUp too.
func (p progress) save(tx *engine.Tx, name string, timed bool) {
	note := codec.AppendPosition([]byte{metaVersion}, p.localPosition)
	for _, n := range [...]uint64{p.replacements, p.conflicts, uint64(p.caughtUpBeforeCopy)} {
		note = binary.BigEndian.AppendUint64(note, n)
	}
	note, _ = p.checkpoint.AppendBinary(codec.AppendBool(codec.AppendBool(note, p.replacing), p.peerRolledBack))
	tx.SetLocalMeta(linkMetaName(name), note)
	if timed {
		tx.SetLocalMeta(peerMetaName(p.checkpoint.Dataset), binary.BigEndian.AppendUint64(nil, uint64(p.caughtUp)))
	}
}
