package sidecar

import "fmt"

// A queueProbe compares one local queue with SSDB's while both keep changing. It does
// no I/O. In each round it plans some reads, and later evaluates their replies
// together with the operations that the stream has brought meanwhile.
//
// SSDB makes this hard in two ways. Its reads address items by their offset from an
// end and never show an index, so offset 5 is another item after each pop. And a
// reply does not say at which seq it was read. The probe therefore works in three
// phases, several of which may pass in one round:
//
//  1. It finds the size of SSDB's queue (queue_size.go).
//  2. It locates the queue, that is, finds the index of one end (queue_locate.go).
//  3. It compares the items, whose offsets it can now turn into indexes
//     (queue_items.go).
//
// A probe that repairs relies on the queue's pops being withheld, so that our copy
// has every item that SSDB has, and maybe more.
type queueProbe struct {
	name string
	// repairs makes the probe collect corrections, and not only count the differences.
	repairs bool
	rounds  int

	// state is what we believe SSDB's queue to have been before ops. It starts out as
	// the state of our copy. Until sizeKnown, its size is off by an unknown constant.
	state queueState
	// ops has the operations that the stream has brought since the last round.
	ops []queueOp

	integrity integrityCheck
	// opsSeenByIntegrity counts the first ops that integrity has already been given.
	// During its full scan the probe waits, and ops grows over several rounds.
	opsSeenByIntegrity int

	// initialSize is the size of our copy when the probe began, or unknownSize.
	// estimator bounds the size that SSDB's queue had at that same moment.
	initialSize int64
	estimator   sizeEstimator
	sizeKnown   bool

	// indexKnown says that state.index is SSDB's, and not merely that of our copy.
	indexKnown bool
	// located says that the second phase is over.
	located bool
	// sawPush says that a push has shown SSDB's indexes. guessed says that the probe has
	// had to guess them instead (see ssdbQuirks.Guessed).
	sawPush, guessed bool

	// stable is the range of the items that have been in the queue ever since it was
	// located. Only these need comparing: the others are popped, or came by the stream.
	stable indexRange
	// pending has the parts of stable that have not been compared yet.
	pending []indexRange
	// readFromBack says that the front moved more than the back in the last round, so
	// that offsets from the back are more likely to hit the intended items.
	readFromBack bool
	// stalls counts the rounds in a row that made no progress.
	stalls int
	// sawMismatch says that some page of SSDB's items matched our copy nowhere.
	sawMismatch bool

	// wrongItems counts the items found to differ. If the probe repairs, corrections has
	// SSDB's value for each of them by index, until the checker has written it.
	wrongItems  int64
	corrections map[int64]string
}

const (
	// unknownSize stands for the size of a local queue that is no basis for a probe.
	unknownSize = -1
	// edgeItems is how many items are read at each end to locate a queue.
	edgeItems = 64
	// pagesPerRound is how many pages of one queue are normally read in a round.
	pagesPerRound = 16
	// maxStalls is the number of rounds without progress after which stall gives up.
	maxStalls = 10
)

// An itemReader calls visit with each local item in a range of indexes, in order,
// until visit returns false.
type itemReader func(within indexRange, visit func(index int64, value []byte) bool) error

// A queueRead is one request to SSDB about a queue, and later also its reply.
type queueRead struct {
	// If count is 0, the read asks for the queue's size. Otherwise it asks for count
	// items, starting at offset. The first item has the offset 0, and the last one -1.
	offset, count int64

	window seqWindow
	size   int64
	items  []string
}

func newSizeRead() *queueRead { return &queueRead{} }

func (r *queueRead) isSize() bool { return r.count == 0 }

// origin returns the end from which the read's offset counts.
func (r *queueRead) origin() queueEnd {
	if r.offset < 0 {
		return backEnd
	}
	return frontEnd
}

// newProbe starts a probe from our copy of a queue, which has size items within the
// range local. If the two disagree, our copy has gaps. SSDB's queue may have them
// too, so the probe then begins with a full scan of that.
func newProbe(name string, local indexRange, size int64, repairs bool) *queueProbe {
	initialSize := size
	if size != local.len() {
		initialSize = unknownSize
	}
	return &queueProbe{
		name:        name,
		repairs:     repairs,
		state:       queueState{size: initialSize, index: local.first, end: frontEnd},
		integrity:   integrityCheck{size: max(size, 0), scanning: initialSize == unknownSize},
		initialSize: initialSize,
		estimator:   newSizeEstimator(),
	}
}

// newProbeOfUnknownSize starts a probe that assumes nothing about our copy of the
// queue. It begins with a full scan of SSDB's queue.
func newProbeOfUnknownSize(name string, repairs bool) *queueProbe {
	return newProbe(name, indexRange{}, unknownSize, repairs)
}

func (p *queueProbe) done() bool { return p.located && len(p.pending) == 0 }

// plan returns the reads for the next round, with at most pageSize items in each.
func (p *queueProbe) plan(pageSize int64) []*queueRead {
	switch {
	case p.integrity.scanning:
		return nil
	case p.rounds == 0:
		// For a short queue that is idle and right, these two reads are all it takes.
		return []*queueRead{newSizeRead(), {count: pageSize}}
	case !p.sizeKnown:
		// Read the ends as well, so that the queue can be located in the same round.
		return append(p.planSizeReads(), p.planEdgeReads(pageSize)...)
	case !p.located:
		return p.planEdgeReads(pageSize)
	default:
		return p.planItemReads(pageSize)
	}
}

// checkIntegrity gives a round's replies to the integrityCheck. It returns a
// brokenQueueError if they show that SSDB's queue contradicts itself.
func (p *queueProbe) checkIntegrity(reads []*queueRead) error {
	newOps := p.ops[p.opsSeenByIntegrity:]
	p.opsSeenByIntegrity = len(p.ops)
	return p.integrity.evaluate(reads, newOps)
}

// evaluate takes the replies to the planned reads, and advances the probe as far as
// they allow. p.ops must have every operation up to the end of each read's window.
func (p *queueProbe) evaluate(reads []*queueRead, readLocal itemReader) error {
	p.rounds++
	p.opsSeenByIntegrity = 0

	// These two phases correct p.state as it was before this round's operations.
	if !p.sizeKnown {
		p.evaluateSize(reads)
	}
	if p.sizeKnown && !p.located {
		if err := p.locate(reads, readLocal); err != nil {
			return err
		}
	}

	history := newHistory(p.state, p.ops)
	if err := p.advance(history); err != nil {
		return err
	}
	if !p.located {
		return nil
	}
	return p.evaluateItems(history, reads, readLocal)
}

// advance moves the probe past the operations of a round, and learns what it can
// from them.
func (p *queueProbe) advance(history queueHistory) error {
	p.state = history.finalState()
	p.ops = nil

	var frontMoves, backMoves int
	for i, op := range history.ops {
		if op.isPush() {
			p.indexKnown = true
			p.sawPush = true
			p.guessed = false
		}
		if p.located && !history.states[i].indexes().allows(op) {
			if err := p.handleImpossibleOp(op); err != nil {
				return err
			}
		}
		p.stable = p.stable.intersect(history.states[i+1].indexes())

		if op.moves(frontEnd) {
			frontMoves++
		} else if op.moves(backEnd) {
			backMoves++
		}
	}
	p.readFromBack = frontMoves > backMoves
	return nil
}

// handleImpossibleOp deals with an operation that could not have happened if the
// queue were where the probe has located it.
func (p *queueProbe) handleImpossibleOp(op queueOp) error {
	if !p.repairs {
		p.wrongItems++
		return nil
	}

	// A push has just shown the true indexes, so the probe can locate the queue anew.
	// A pop or a qset shows nothing of the kind.
	p.located = false
	if !op.isPush() {
		return fmt.Errorf("queue %q does not match SSDB's log: %w", p.name, errCopyAgain)
	}
	return nil
}

// stall counts a round without progress, and returns an error if there have been too
// many. A queue that is merely busy is never given up on.
func (p *queueProbe) stall() error {
	p.stalls++
	switch {
	case p.stalls < maxStalls:
		return nil
	case p.sawMismatch:
		return fmt.Errorf("queue %q differs from SSDB's, and changes too often to be compared: %w", p.name, errCopyAgain)
	case len(p.ops) == 0:
		// The queue is idle, and yet the reads do not return the items that they should.
		return brokenQueueError("SSDB cannot read all the items that it counts")
	}
	return nil
}
