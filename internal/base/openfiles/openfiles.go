// Package openfiles divides the process's limit of open files, so that
// connections cannot take the files that the store and the broker need.
package openfiles

import "cmp"

const (
	// OverflowConnections is the number of connections that the client port holds
	// beyond its limit, to serve the command line or to tell them why they are refused.
	OverflowConnections = 32

	// unlimited stands for no limit, or an unknown one.
	unlimited = 1 << 30
	// defaultTables is how many tables goleveldb keeps open unless it is told.
	defaultTables = 500
	// otherFiles is the room for journals, compactions, listeners, logs and connections to NATS.
	otherFiles = 64
	minClients = 8
)

// Tables returns how many tables the store may keep open. wanted is the number
// that the operator asked for, or 0 for the default.
func Tables(limit, wanted int) int { return min(cmp.Or(wanted, defaultTables), limit/4) }

// HTTP returns how many connections the HTTP port may have.
func HTTP(limit int) int { return min(max(limit/32, 4), 256) }

// broker returns the room for the embedded broker's files and connections.
func broker(limit int) int { return min(limit/8, 1024) }

// Clients returns how many connections the client port may serve. tables is the
// number of tables that the store keeps open, or 0 for the default.
func Clients(limit, tables int) int {
	others := cmp.Or(tables, defaultTables) + broker(limit) + HTTP(limit) + OverflowConnections + otherFiles
	return max(limit-others, minClients)
}
