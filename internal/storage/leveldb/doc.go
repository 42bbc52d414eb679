// Package leveldb opens the LevelDB database in a data folder. It is the only part of the
// storage layer that imports goleveldb, and it shields the engine from that library's
// weaknesses:
//
//   - goleveldb can open damaged files as a state that the store never had. This package
//     inspects the files first, and refuses them or cuts them back to one consistent state.
//     See inspect.go.
//   - After a failed write, goleveldb refuses all writes until it is reopened. This package
//     reopens it without interrupting reads. See DB.Reopen.
//   - A synced write does not make the writes before it durable. See journal_sync.go.
//   - Compactions have no speed limit, and do not report the damage that they meet. See
//     throttle.go and damage_monitor.go.
//   - Lookups are slow. See read_cache.go.
//
// Start with db.go. Most of these fixes are wrappers around goleveldb's Storage interface,
// and DB.openHandle shows how they are stacked.
//
// The code uses LevelDB's own words. A write is appended to a journal, and added to the
// write buffer in memory. A full write buffer is flushed to a table, which is a sorted file
// that never changes. A compaction merges tables. The manifest lists the live tables, and
// the file CURRENT names the manifest.
package leveldb
