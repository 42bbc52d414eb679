// Package testkit has the helpers that the tests of several packages share. Each
// file can be read alone:
//
//   - wait.go waits for a condition, and addr.go finds a free port.
//   - ssdb.go and redis.go start real servers, and release.go builds an earlier
//     release of ssdbjet.
//   - write_load.go writes test data, and ssdb_folder.go writes SSDB's files directly.
//   - contents.go reads everything that a store holds, and compares two stores.
//   - network_proxy.go, blackhole_proxy.go and lossy_journal.go inject faults.
package testkit
