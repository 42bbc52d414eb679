// Package mirror merges the feeds of peer masters into a master's own store.
//
// A mirror is a master that takes writes and also follows the feeds of other
// masters, its peers. A Link is its subscription to one peer. Package sink reads
// the peer's feed and hands each batch to the Link, which merges it row by row.
// The rule that decides between two versions of a row is binlog.Merge. This
// package decides when it is safe to merge, and records how far each link has come.
//
// Start reading at link.go, and follow a batch through apply.go, guards.go and
// merge.go. docs/concepts/mirrors.md describes what users see.
//
// The comments use two terms throughout:
//
//   - A link is caught up at some time if the store has every write that the peer
//     had at that time.
//   - The grace is how long a mirror keeps the tombstone of a deleted row. Once a
//     tombstone is purged, merging an old copy of the row would bring the row back.
package mirror
