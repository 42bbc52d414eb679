// Package binlog is the vocabulary of ssdbjet's replication: keys, rows,
// stamps, changes, commits and positions, their bytes, and the rule that
// merges two versions of a row. It does no I/O.
//
// Decoded values share memory with the bytes that they came from.
// docs/formats.md gives every layout.
package binlog
