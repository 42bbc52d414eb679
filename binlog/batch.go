package binlog

// Batch is one atomic step by which a target follows its source. A target must apply
// its parts in the order of the fields.
type Batch struct {
	// Reset begins a COPY. What the target holds from before is no longer known to be right.
	Reset bool
	// History is the source's history. It comes only with Reset.
	History History
	// Commits are in order. During COPY, their changes to rows past the cursor have been
	// dropped, because a later span brings those rows.
	Commits []Commit
	// Spans replace their ranges of keys. A row in the range that the span lacks must be removed.
	Spans []Span
	// Node is the node on which the spans were read.
	Node NodeID
	// Synced says that this batch ends a COPY.
	Synced bool
	// Checkpoint describes the target after this batch.
	Checkpoint Checkpoint
}

// Span is all the rows that a store has in a range of keys.
type Span struct {
	// The range is the keys above After, up to and including Through.
	After, Through Key
	// Rows are in key order. In a mirrored dataset, tombstones are among them.
	Rows []Row
}
