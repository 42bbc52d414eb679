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
	at binlog.Checkpoint
	// own is this store's position once it had merged up to at. If that has left
	// its history, the store was rebuilt from another and may lack what at claims.
	own binlog.Position
	// replacements is the store's count of them when the latest COPY opened. Any
	// since then may have removed what at claims.
	replacements uint64
	conflicts    uint64
	// caughtUp is when this store last had all of the peer's, in Unix
	// milliseconds. It is stored by the peer's dataset, whatever its URL.
	caughtUp int64

	// These describe the COPY under way. parted is caughtUp from before it, and 0
	// for a new peer; rewound says that the peer's store has gone back in time.
	parted             int64
	replacing, rewound bool
}

// open begins the COPY of which b is the first batch. caughtUp is what the store
// knows of that batch's dataset.
func (p *progress) open(b binlog.Batch, o order, caughtUp int64, now time.Time) {
	if b.Checkpoint.Dataset != p.at.Dataset {
		// The order to replace was not for the rows of a peer that has been wiped since.
		p.parted = caughtUp
		p.replacing = false
		p.rewound = false
	} else if p.at.Position != (binlog.Position{}) && !b.History.Contains(p.at.Position, b.Checkpoint.Position) {
		p.rewound = true
	}
	if p.at.Complete() {
		p.parted = caughtUp
	}
	p.caughtUp = cmp.Or(caughtUp, now.UnixMilli())
	if o != noOrder {
		p.caughtUp = now.UnixMilli()
		p.replacing = o == replaceOrder
		p.rewound = false
	}
}

// finish stores the progress that a merged batch has made.
func (p *progress) finish(tx *engine.Tx, name string, b binlog.Batch, conflicts uint64) {
	if p.replacing && b.Synced {
		p.replacements = countReplacement(tx)
		// The log still holds the writes that were given up. A peer that has yet to
		// read them would merge them, and hand them back.
		tx.NewEdition()
	}
	p.conflicts += conflicts
	p.at = b.Checkpoint
	p.own = tx.Position()
	if b.Synced {
		p.replacing = false
		p.rewound = false
	}
	p.save(tx, name, b.Reset)
}

const (
	// noteVersion covers a link's note, and the counts that it is read with.
	noteVersion      = 1
	replacementsNote = "mirror/replacements"
)

func linkNote(name string) string { return "mirror/link/" + name }

func peerNote(peer binlog.DatasetID) string { return "mirror/peer/" + peer.String() }

// number returns the number in a note, and 0 if there is no such note.
func number(v *engine.View, name string) uint64 {
	in := codec.NewReader(v.LocalMeta(name))
	return in.Uint64()
}

// caughtUp returns when the store last had all of a peer's writes, in Unix
// milliseconds, and 0 for a peer that is new to it.
func caughtUp(v *engine.View, peer binlog.DatasetID) int64 {
	if known := int64(number(v, peerNote(peer))); known != 0 || peer == 0 {
		return known
	}
	in, _, _ := ReadInheritance(v) // the node checks this note when it starts to lead
	return in.Since
}

func replacements(v *engine.View) uint64 { return number(v, replacementsNote) }

func countReplacement(tx *engine.Tx) uint64 {
	count := replacements(&tx.View) + 1
	tx.SetLocalMeta(replacementsNote, binary.BigEndian.AppendUint64(nil, count))
	return count
}

func loadProgress(v *engine.View, name string) (progress, error) {
	note := v.LocalMeta(linkNote(name))
	if note == nil {
		return progress{}, nil
	}
	in := codec.NewReader(note)
	in.Version("mirror link", noteVersion)
	p := progress{
		own:          codec.ReadPosition[binlog.Epoch](&in),
		replacements: in.Uint64(), conflicts: in.Uint64(), parted: int64(in.Uint64()),
		replacing: in.Bool(), rewound: in.Bool(),
	}
	in.Fail(p.at.UnmarshalBinary(in.Rest()))
	p.caughtUp = caughtUp(v, p.at.Dataset)
	return p, in.Err()
}

// save stores p, and with timed its caughtUp too.
func (p progress) save(tx *engine.Tx, name string, timed bool) {
	note := codec.AppendPosition([]byte{noteVersion}, p.own)
	for _, n := range [...]uint64{p.replacements, p.conflicts, uint64(p.parted)} {
		note = binary.BigEndian.AppendUint64(note, n)
	}
	note, _ = p.at.AppendBinary(codec.AppendBool(codec.AppendBool(note, p.replacing), p.rewound))
	tx.SetLocalMeta(linkNote(name), note)
	if timed {
		tx.SetLocalMeta(peerNote(p.at.Dataset), binary.BigEndian.AppendUint64(nil, uint64(p.caughtUp)))
	}
}
