// Package transport connects sources and sinks to a feed in NATS.
//
// A feed is one JetStream stream, which holds the commits, and a few core NATS
// subjects for heartbeats, reports and COPY. Package wire defines the messages, and
// this package moves them. Start with Conn and Stream. The files are:
//
//   - Connecting: address.go and credentials.go read a feed's URL. conn.go dials
//     it, dialer.go and reconnect.go leave a server that has stopped working, and
//     server_check.go refuses one that cannot carry a feed.
//   - Writing: ensure.go creates or adjusts the stream, with the rules in
//     settings.go and sizing.go. append.go publishes to it.
//   - Reading: tail.go finds the stream's end, and search.go finds a position in it.
//     reader.go and fetcher.go read on from there.
//   - Errors: explain.go adds advice to NATS's errors, and error_codes.go
//     classifies them.
package transport
