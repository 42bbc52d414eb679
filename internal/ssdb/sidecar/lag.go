package sidecar

import "time"

// maxObservations bounds the memory of a lagTracker.
const maxObservations = 1 << 16

// A lagTracker measures for how long the copy has been behind SSDB. SSDB's records
// carry no time, so the tracker remembers when it first saw each value of SSDB's
// max_seq, until the copy reaches that seq.
type lagTracker struct {
	// maxSeq is the max_seq that SSDB reported last.
	maxSeq uint64
	// pending has the observed seqs that the copy has not reached, oldest first.
	pending []seqObservation
}

// A seqObservation is the time at which SSDB was first seen to have reached a seq.
type seqObservation struct {
	seq uint64
	at  time.Time
}

// observe records SSDB's max_seq, at a moment when the copy is at appliedSeq.
func (t *lagTracker) observe(maxSeq, appliedSeq uint64) {
	if maxSeq < t.maxSeq {
		// SSDB has gone back, as after a restore, so the old observations are void.
		t.pending = nil
	}
	t.maxSeq = maxSeq
	if maxSeq <= appliedSeq {
		return
	}

	switch n := len(t.pending); {
	case n >= maxObservations:
		// The last observation covers all later seqs too, which overstates their lag.
		t.pending[n-1].seq = maxSeq
	case n == 0 || maxSeq > t.pending[n-1].seq:
		t.pending = append(t.pending, seqObservation{seq: maxSeq, at: time.Now()})
	}
}

// advance forgets the observations that the copy has reached.
func (t *lagTracker) advance(appliedSeq uint64) {
	for len(t.pending) > 0 && t.pending[0].seq <= appliedSeq {
		t.pending = t.pending[1:]
	}
}

// behindSince returns when SSDB was first seen with a record that the copy still
// lacks, or the zero time if the copy lacks none.
func (t *lagTracker) behindSince() time.Time {
	if len(t.pending) == 0 {
		return time.Time{}
	}
	return t.pending[0].at
}
