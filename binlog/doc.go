// Package binlog has the data types of ssdbjet's replication, their binary formats, and
// the rule that merges two versions of a row. It does no I/O.
//
// A store is a sorted map from Key to Row. Each write to a row is a Change, and the
// changes of one atomic write are a Commit, which moves the store from one Position to
// the next. A sink gives its target a Batch: commits from the feed, Spans of rows from
// a COPY, and the Checkpoint that describes the target afterwards. Start reading at Row,
// Commit and Batch. Stamp, Tally and Merge matter only to mirrored datasets, which have
// several masters.
//
// Decoded values share memory with the bytes that they came from, unless their
// documentation says otherwise. docs/reference/formats.md gives every layout.
package binlog
