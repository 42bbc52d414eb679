// Package command is the dispatcher. It takes a connection's requests, finds each
// one's command, checks it, runs it against the engine and encodes its reply. It
// also implements MULTI, batches pipelined writes, and limits the time and memory
// that a client may take.
//
// The commands themselves are in the packages below this one:
//
//   - datacmd has the commands on rows, in one set of files for each row type.
//   - servercmd has the commands about the connection and the node.
//   - spec describes a command: its syntax, its keys and whether it writes.
//   - reply is the typed interface through which a command gives its result.
//   - stats has the counters and the slow log.
//
// Start with Session.Handle in session.go. From there a read goes on in read.go,
// a write in batch.go and write.go, and a transaction in multi.go.
package command
