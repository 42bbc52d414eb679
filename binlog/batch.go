package binlog

// Span is all the rows that a store has in a range of keys.
type Span struct {
	// The range is the keys above After, up to and including Through.
	After, Through Key
	// Rows are in key order. In a mirrored dataset tombstones are among them.
	Rows []Row
}

// Checkpoint says what a copy of a store holds: up to Cursor, the rows of
// an Edition of Dataset at Position. The zero Checkpoint is a copy that has not
// begun. It is stored in the same atomic write as the data that it describes.
type Checkpoint struct {
	Dataset  DatasetID
	Edition  Edition
	Position Position
	// Cursor is the last key copied, and EndKey once COPY is over.
	Cursor Key
	// Mirrored says that the dataset keeps tombstones and tallies.
	Mirrored bool
	// Level is the dataset's level at Position.
	Level Level
	// StreamSeq is a message in the feed's stream near Position. It only says
	// where to start looking, and may be 0.
	StreamSeq uint64
	// Gaps counts the times that the copy was found out of sync.
	Gaps uint64
}

// Complete reports whether COPY is over.
func (c Checkpoint) Complete() bool { return c.Cursor.IsEnd() }

// Batch is one atomic step of a copy. Its parts apply in the order of its
// fields.
type Batch struct {
	// Reset opens a COPY: what the copy holds from before is no longer known
	// to be right.
	Reset bool
	// History is the source's, and comes with Reset.
	History History
	// Commits are in order. During COPY their changes past the cursor have been
	// dropped.
	Commits []Commit
	// Spans replace their ranges: a row that a span lacks is gone.
	Spans []Span
	// Node is the node that the spans were read on.
	Node NodeID
	// Synced ends a COPY.
	Synced bool
	// Checkpoint describes the copy after this batch.
	Checkpoint Checkpoint
}
