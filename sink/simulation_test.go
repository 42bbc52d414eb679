package sink

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file tests the machine in a simulated world. Writes, deliveries and faults happen in
// random order, and the machine's invariant is checked after each one.

// rows is a simulated store.
type rows map[string]binlog.Row

func (r rows) scan(after binlog.Key, visit func(binlog.Row) bool) {
	for _, key := range slices.Sorted(maps.Keys(r)) {
		if key > string(after) && !visit(r[key]) {
			return
		}
	}
}

func (r rows) put(row binlog.Row) {
	delete(r, string(row.Key))
	if row.Exists() {
		r[string(row.Key)] = row
	}
}

// world is a source, its stream and a target, around the real machine, chunk
// builder and codecs.
type world struct {
	t   *testing.T
	rng *rand.Rand

	// states is what the source held at every position, and path lists the positions that
	// led to its present one.
	states map[binlog.Position]rows
	path   []binlog.Position
	outbox []binlog.Commit
	clock  int64
	// editions holds the states of each edition, and edition is the present one.
	editions map[binlog.Edition]map[binlog.Position]rows
	edition  binlog.Edition

	// The stream holds the commit groups from the index first on.
	stream []wire.CommitGroup
	first  int

	machine  machine
	target   rows
	stored   binlog.Checkpoint
	next     int // The commit group that the sink's reader delivers next.
	inFlight []chunk.Chunk

	seen *coverage
}

// coverage counts the situations that the simulation is there to reach.
type coverage struct{ gaps, droppedChanges, pipelined, unchangedChunks, resumed, repeats int }

const simulatedDataset = 7

func (w *world) head() binlog.Position { return w.path[len(w.path)-1] }

func (w *world) commit(epoch binlog.Epoch, changes int) {
	c := binlog.Commit{Prev: w.head(), End: binlog.Position{Epoch: epoch, Seq: w.head().Seq + uint64(changes)}}
	state := maps.Clone(w.states[w.head()])
	for range changes {
		w.clock++
		name := fmt.Append(nil, w.rng.IntN(20))
		keys := []binlog.Key{binlog.KVKey(name), binlog.HashKey([]byte("h"), name), binlog.ZSetKey([]byte("z"), name)}
		key := keys[w.rng.IntN(len(keys))]
		row := binlog.Row{Key: key, Stamp: binlog.Stamp{Time: w.clock, Node: 1}, Deleted: w.rng.IntN(4) == 0}
		if !row.Deleted {
			row.Value = fmt.Append(nil, w.clock)
		}
		state.put(row)
		c.Changes = append(c.Changes, binlog.Change{Op: row.Op(), Row: row})
	}
	w.states[c.End] = state
	w.path = append(w.path, c.End)
	w.outbox = append(w.outbox, c)
}

func (w *world) restartSource() { w.commit(binlog.Epoch(w.rng.Uint64()), 0) }

// rollBack restores the source to an earlier position. The stream keeps the
// branch that is given up.
func (w *world) rollBack() {
	w.path = w.path[:max(1, len(w.path)-w.rng.IntN(8))]
	w.outbox = nil
	w.restartSource()
}

// repair changes a row outside the log, as a COPY into a relay does.
func (w *world) repair() {
	w.flush()
	state := maps.Clone(w.states[w.head()])
	w.clock++
	state.put(binlog.Row{Key: binlog.HashKey([]byte("h"), fmt.Append(nil, w.rng.IntN(20))), Value: fmt.Append(nil, w.clock)})
	w.edition++
	w.states = map[binlog.Position]rows{w.head(): state}
	w.path = []binlog.Position{w.head()}
	w.editions[w.edition] = w.states
	w.outbox = []binlog.Commit{{Prev: w.head(), End: w.head()}}
}

// publish sends the start of the outbox as one commit group.
func (w *world) publish() {
	var records [][]byte
	for _, c := range w.outbox[:min(len(w.outbox), 1+w.rng.IntN(3))] {
		records = append(records, c.Append(nil))
	}
	if len(records) == 0 {
		return
	}
	_, msgs, err := wire.Pack(wire.Header{Dataset: simulatedDataset, Edition: w.edition}, records)
	if err != nil {
		w.t.Fatal(err)
	}
	group, complete, err := new(wire.Unpacker).Add(msgs[0])
	if !complete {
		w.t.Fatal(err)
	}
	w.stream = append(w.stream, group)
	w.outbox = w.outbox[len(group.Commits):]
}

func (w *world) flush() {
	for len(w.outbox) > 0 {
		w.publish()
	}
}

// request has the source answer one COPY request. If it is busy, it takes writes between the chunks.
func (w *world) request(busy bool) {
	after := w.machine.nextChunk()
	if n := len(w.inFlight); n > 0 {
		after = w.inFlight[n-1].Through
	}
	if after.IsEnd() {
		return
	}
	digestBuilder := chunk.DigestBuilder{Limit: 1 + w.rng.IntN(1500)}
	w.target.scan(after, digestBuilder.Add)
	digests := digestBuilder.Digests()
	for n := 1 + w.rng.IntN(3); n > 0 && len(digests) > 0; n-- {
		var builder chunk.Builder
		builder.Reset(after, digests, 40+w.rng.IntN(400))
		w.states[w.head()].scan(after, builder.Add)
		after, digests, _ = builder.Finish()
		w.flush()
		snapshot := chunk.SnapshotInfo{
			Dataset: simulatedDataset, Edition: w.edition, Position: w.head(), StreamSeq: uint64(len(w.stream)),
		}
		c, complete, err := new(chunk.Receiver).Add(builder.Messages(snapshot)[0])
		if !complete {
			w.t.Fatal(err)
		}
		w.inFlight = append(w.inFlight, c)
		if len(c.Spans) == 0 {
			w.seen.unchangedChunks++
		}
		if busy {
			w.commit(w.head().Epoch, 1+w.rng.IntN(4))
		}
	}
}

func (w *world) deliverChunk() {
	if len(w.inFlight) > 0 {
		w.machine.takeChunk(w.inFlight[0])
		if len(w.machine.chunks) > 1 {
			w.seen.pipelined++
		}
		w.inFlight = w.inFlight[1:]
	}
}

// deliverGroup reads on. As a real consumer does, it skips what was trimmed
// without an error.
func (w *world) deliverGroup() {
	if w.machine.needsReset {
		return
	}
	w.next = max(w.next, w.first)
	if w.next < len(w.stream) {
		w.machine.takeGroup(w.stream[w.next], uint64(w.next+1))
		w.next++
	} else {
		w.machine.takeTail(w.stream[len(w.stream)-1].End)
	}
}

// crash loses all that the sink has not stored.
func (w *world) crash() {
	w.machine = newMachine(w.stored)
	w.inFlight = nil
	w.next = int(w.stored.StreamSeq) - 1
	if len(w.stored.Cursor) > 0 && !w.stored.Complete() {
		w.seen.resumed++
	}
}

// step takes one batch from the machine. With crash, the sink dies before the target stores it.
func (w *world) step(crash bool) {
	b, ok, gap := w.machine.step()
	switch {
	case gap != nil:
		w.machine.restart()
		w.inFlight = nil
		w.seen.gaps++
	case ok && crash:
		w.crash()
	case ok:
		w.apply(b)
	}
}

func (w *world) apply(b binlog.Batch) {
	if b.Reset {
		w.next = int(b.Checkpoint.StreamSeq) - 1
		w.stored = binlog.Checkpoint{Position: b.Checkpoint.Position}
	}
	at := w.stored.Position
	for _, c := range b.Commits {
		if c.Prev != at {
			w.t.Fatalf("a commit after %v was applied at %v", c.Prev, at)
		}
		at = c.End
		w.seen.droppedChanges += int(c.End.Seq-c.Prev.Seq) - len(c.Changes)
		for _, change := range c.Changes {
			// The rows there must stay as the digests that were sent describe them.
			if change.Row.Key.Compare(w.stored.Cursor) > 0 {
				w.t.Fatalf("a change to %v was applied past the cursor %v", change.Row.Key, w.stored.Cursor)
			}
			w.target.put(change.Row)
		}
	}
	for _, span := range b.Spans {
		maps.DeleteFunc(w.target, func(key string, _ binlog.Row) bool {
			return key > string(span.After) && key <= string(span.Through)
		})
		for _, row := range span.Rows {
			w.target.put(row)
		}
	}
	w.stored = b.Checkpoint
	if b.Synced && !w.stored.Complete() {
		w.t.Fatalf("a batch ends COPY at %v", w.stored.Cursor)
	}
}

// check tests the invariant: up to the cursor, the target equals the source at the
// target's position.
func (w *world) check() {
	want := w.editions[w.stored.Edition][w.stored.Position]
	for _, store := range []rows{want, w.target} {
		for key := range store {
			if key <= string(w.stored.Cursor) && !want[key].Equal(w.target[key]) {
				w.t.Fatalf("at %v, cursor %v: the target has %+v, and the source had %+v",
					w.stored.Position, w.stored.Cursor, w.target[key], want[key])
			}
		}
	}
}

func (w *world) inSync() bool {
	return w.stored.Position == w.head() && w.stored.Edition == w.edition && w.stored.Complete()
}

// act makes one random thing happen. Faults are rare, so that a COPY can finish between them.
func (w *world) act() {
	switch pick := w.rng.IntN(200); {
	case pick < 25:
		w.commit(w.head().Epoch, 1+w.rng.IntN(4))
	case pick < 45:
		w.publish()
	case pick < 55:
		w.request(true)
	case pick < 80:
		w.deliverChunk()
	case pick < 135:
		w.deliverGroup()
	case pick < 136:
		w.repair()
	case pick < 188:
		w.step(false)
	case pick < 190:
		w.step(true)
	case pick < 192:
		w.crash()
	case pick < 194:
		w.next = max(0, w.next-1-w.rng.IntN(3))
		w.seen.repeats++
	case pick < 196:
		w.restartSource()
	case pick < 198:
		w.first = max(w.first, len(w.stream)-1-w.rng.IntN(3))
	case pick < 199:
		w.outbox = w.outbox[max(0, len(w.outbox)-1):] // The outbox is trimmed ahead of the stream.
	default:
		w.rollBack()
	}
}

func TestSimulation(t *testing.T) {
	seeds := 300
	seen := new(coverage)
	if testing.Short() {
		seeds = 30
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &world{
				t: t, rng: rand.New(rand.NewPCG(uint64(seed), 0)), seen: seen,
				states: map[binlog.Position]rows{{}: {}}, path: []binlog.Position{{}},
				machine: newMachine(binlog.Checkpoint{}), target: rows{},
			}
			w.editions = map[binlog.Edition]map[binlog.Position]rows{0: w.states}
			w.restartSource()
			w.commit(w.head().Epoch, 60)
			w.flush()
			for range 1000 {
				w.act()
				w.check()
			}
			// Once the faults and the writes stop, the target must end in SYNC.
			w.flush()
			for rounds := 0; !w.inSync(); rounds++ {
				if rounds == 2000 {
					t.Fatalf("stuck at %+v, with the source at %v", w.stored, w.head())
				}
				w.request(false)
				w.deliverChunk()
				w.deliverGroup()
				w.step(false)
				w.check()
			}
		})
	}
	t.Logf("%+v", *seen)
	if min(seen.gaps, seen.droppedChanges, seen.pipelined, seen.unchangedChunks, seen.resumed, seen.repeats) < seeds/10 {
		t.Errorf("some situations were hardly reached: %+v", *seen)
	}
}
