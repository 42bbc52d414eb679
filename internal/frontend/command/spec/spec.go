// Package spec describes a command without running it: its name and syntax,
// whether it writes, and where its keys are. It also has the limits of a request,
// and the parsers for arguments that all commands share.
//
// Start with Spec. The packages that implement commands give each of them one,
// and the dispatcher checks and schedules a request by its Spec alone.
package spec

import "strings"

// The limits of one request. MaxArgs and MaxRequest also apply to all the
// requests of a transaction together.
const (
	MaxValue   = 32 << 20  // Bytes in one argument.
	MaxArgs    = 1 << 20   // arguments
	MaxRequest = 128 << 20 // Bytes in all arguments.
)

// A Spec describes one meaning of a command's name. A name can have two, because
// SSDB and Redis use some names, such as "zrange", with different arguments.
type Spec struct {
	// Name is the command's name in lower case.
	Name string
	// Syntax is the name and the arguments, as the manual shows them. Requests are
	// checked against it; see parseSyntax for its notation.
	Syntax string
	// Doc is the command's description in the manual.
	Doc     string
	Family  Family
	Flags   Flags
	KeySpec KeySpec

	args argSpec
}

// New returns the Spec of a command.
func New(family Family, syntax string, flags Flags, keys KeySpec, doc string) Spec {
	words := strings.Fields(syntax)
	return Spec{
		Name:    strings.ToLower(words[0]),
		Syntax:  syntax,
		Doc:     doc,
		Family:  family,
		Flags:   flags,
		KeySpec: keys,
		args:    parseSyntax(words[1:]),
	}
}

// Has reports whether the command has at least one of the flags.
func (s *Spec) Has(flags Flags) bool { return s.Flags&flags != 0 }

// Writes reports whether the command may change rows.
func (s *Spec) Writes() bool { return s.Has(Write) }

// A Family says which server's command a Spec describes, and so which rules
// apply to its arguments and results.
type Family uint8

const (
	// SSDB commands are served over SSDB's native protocol. They are also served
	// over RESP, unless Redis has a command of the same name.
	SSDB Family = 1 << iota
	// Redis commands are served over RESP only.
	Redis
	// Both is for a command that has the same syntax in the two families. Each
	// request for it still runs as either SSDB or Redis.
	Both = SSDB | Redis
)

// Flags say how the dispatcher must run a command. A command with none of
// PointRead, SnapshotRead and Write is given no view of the store.
type Flags uint16

// NoFlags is for a command that needs nothing special.
const NoFlags Flags = 0

const (
	// PointRead commands look up one row, so they need no snapshot.
	PointRead Flags = 1 << iota
	// SnapshotRead commands read from a snapshot.
	SnapshotRead
	// Write commands run in a transaction on the engine's writing goroutine.
	Write
	// StoresNames goes with Write, for a command that may store the keys, names,
	// fields or members that it is given. SSDB limits their length.
	StoresNames
	// MultiStep goes with Write, for a command that may take several commits.
	MultiStep
	// NoMulti commands are rejected between MULTI and EXEC.
	NoMulti
	// Blocking commands may take long by design. Earlier replies are sent before
	// one runs, and it is left out of the slow log.
	Blocking
	// ChangesNode commands change the node's settings. A read-only node rejects them.
	ChangesNode
	// NotQueued commands run at once between MULTI and EXEC.
	NotQueued
	// AllowedBeforeAuth commands need no password.
	AllowedBeforeAuth
	// AllowedWhileSubscribed commands may follow SUBSCRIBE.
	AllowedWhileSubscribed
)

// A Group is the commands under one heading of the manual.
type Group[Command any] struct {
	Title    string
	Commands []Command
}
