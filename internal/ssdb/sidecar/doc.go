// Package sidecar keeps a copy of a real SSDB in an engine, by following that SSDB
// as one of its slaves.
//
// SSDB first sends all of its rows (a COPY), and then each change from its log.
// That stream can be wrong without saying so:
//
//   - The record of a pop names a queue but no item, and during a COPY SSDB drops
//     such records, or sends them for queues that it has not copied yet.
//   - If the log is trimmed during a slow COPY, changes are lost and no gap is
//     reported.
//   - A log position is only a number. An SSDB that was restored from a backup uses
//     the same numbers again for other writes.
//   - Some changes are never logged: those of flushdb, zfix and qfix, and all that
//     are made while the log is turned off.
//
// A Follower therefore runs a check before it reports SYNC: it compares its copy
// with SSDB by ordinary reads, while both keep changing. The check after a COPY
// repairs what differs. A later check only reports it, since an operator must
// decide which side is right.
//
// Start with follower.go. From there:
//
//   - session.go, admit.go and stream.go connect to SSDB and receive its records.
//   - apply*.go write those records to the store, along with progress.go and quirks.go.
//   - check*.go compare the copy with SSDB.
//   - queue_*.go have the logic for comparing a queue that is in use. They do no I/O.
//   - status.go decides which state is reported.
//   - admin.go and promote.go have the operations that an operator can ask for.
package sidecar
