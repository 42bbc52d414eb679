// Package sinktest checks that a sink.Target keeps its contract. It needs no broker
// and no master: it gives the target the batches that a sink would, restarts it at
// awkward moments, and compares what it has stored with a model of the source.
//
// # Adding a target
//
// A target is a package of its own, inside or outside this module. Package jsonlsink
// is a small example, and package redissink is one that stores rows.
//
//  1. Implement sink.Target. Its Apply gets a binlog.Batch. It forgets all rows if the
//     batch has Reset, and then stores the rows of the Commits and of the Spans, in
//     that order. For each row it stores Visible() and Deadline, or deletes the row
//     unless Exists(). Its Checkpoint returns the checkpoint of the last stored batch.
//  2. Store that checkpoint in the same atomic write as the rows, to get each change
//     exactly once. If you store it afterwards, you get each change at least once.
//  3. If the storage is another server, which can lose data while the feed is idle,
//     also implement sink.Prober. If the storage can return rows with their stamps,
//     implement sink.Scanner, so that a later COPY sends only what differs.
//  4. Test it by calling [Run], as shown below.
//  5. Run it with sink.New and Sink.Run. To offer it in the ssdbjet program as
//     "sink --to SCHEME://", add a case to openTarget in cmd/ssdbjet/sink.go, and
//     describe it in docs/reference/events.md.
//
// The test needs only a way to open the target, and a way to read its storage:
//
//	func TestConformance(t *testing.T) {
//		sinktest.Run(t, func(t *testing.T) sinktest.Store {
//			db := newEmptyDatabase(t)
//			return sinktest.Store{
//				Open: func() sink.Target { return mytarget.New(db) },
//				Rows: func() []sinktest.Row { return readAllRows(t, db) },
//			}
//		})
//	}
package sinktest

import (
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/sink"
)

// Store gives the suite access to the storage behind a target. The storage must be
// empty at first.
type Store struct {
	// Open returns a new target on the storage, as a restarted program would create it.
	// The previous target is not used again.
	Open func() sink.Target
	// Rows returns the rows that a reader finds in the storage. The items of a queue
	// must be in the queue's order. Otherwise the order does not matter.
	Rows func() []Row
}

// Row is a row as a reader of the storage sees it.
type Row struct {
	Type binlog.Type
	// Name is the container's name, and is empty for a plain key. Key is the plain key,
	// the field or the member. The Key of a queue's item is not compared.
	Name, Key, Value string
	// Deadline is when the row expires, in Unix milliseconds, or 0.
	Deadline int64
}

// Run runs each case of the suite as a subtest, with a Store of its own from newStore.
//
// The cases stay within what any store like Redis can hold: no name is used by two
// types at once, and no score is beyond 2^53.
func Run(t *testing.T, newStore func(t *testing.T) Store) {
	for _, testCase := range cases {
		t.Run(testCase.name, func(t *testing.T) { runCase(t, newStore(t), testCase.run) })
	}
}
