// Package engine is the data model. It stores plain keys, hashes, sorted sets and
// queues in LevelDB. Each change is logged to the outbox in the same atomic batch
// as the data, so the data and the log never disagree.
//
// One goroutine does all the writing. It takes the jobs that are waiting, and runs
// them against an in-memory overlay, so that each job sees the writes of those
// before it. It then stores this write group as one LevelDB batch with one commit.
// Reads go straight to LevelDB, and never wait for that goroutine.
//
// A row is one plain key, hash field, sorted-set member or queue item. A container
// is the hash, sorted set or queue that a row belongs to. Only rows are replicated.
// Each node derives the container sizes and the indexes from the rows that it stores.
//
// Start with keys.go, which lists what is stored. Then follow a write through
// writer.go, transact.go, write.go, derived.go and outbox.go. Reads begin in view.go,
// a replica's writes in apply.go, and a mirror's in merge.go.
//
// Code that belongs to one row type is in kv.go, hash.go, zset.go and queue.go. The
// rest asks package rowtype what a type is, so a new type that is laid out like a
// hash needs no change here.
package engine
