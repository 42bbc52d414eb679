// Package datacmd implements the commands that read and write rows, in both
// SSDB's and Redis's meanings.
//
// A command takes its arguments and a Context, which holds a view of the store or
// a transaction, and gives its result to a reply.Writer. It knows nothing about
// connections or encodings, so anything that has an engine can run it.
//
// Each row type has its own files: string_*.go, hash_*.go, zset_*.go and
// queue_*.go. The keyspace_*.go files have the commands that work on every type,
// and the other files have code that several types share.
//
// To add a command, write its handler in one of its type's files, and add an
// entry to that type's *_commands.go. Then update the manual with
//
//	go test ./internal/frontend/command -run Manual -update
//
// To add a row type, give it a *_commands.go, and list that in Groups. If the type is
// laid out like a hash, DEL and clearContainer already work on it. Any other type
// needs its own code in clearStep.
package datacmd

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// A Command is one entry of the command table.
type Command struct {
	spec.Spec
	handler handler
}

// A handler implements a command. args are the arguments after the command's
// name. It either gives one reply or returns an error.
type handler func(c *Context, args [][]byte) error

// Groups returns every data command.
func Groups() []spec.Group[Command] {
	return []spec.Group[Command]{
		{Title: "Keys", Commands: stringCommands()},
		{Title: "Hashes", Commands: hashCommands()},
		{Title: "Sorted sets", Commands: zsetCommands()},
		{Title: "Queues", Commands: queueCommands()},
		{Title: "Any type", Commands: keyspaceCommands()},
	}
}

// Run runs the command. The caller must have checked args with AcceptsArgCount
// and CheckNames, and must have given c the View or Tx that the Flags ask for.
//
// If Run returns ErrUnfinished, the caller must run the command again with the
// same arguments and Context. After any other error, the caller must roll back the
// command's writes and discard whatever it has given to c.Reply.
func (cmd *Command) Run(c *Context, args [][]byte) error {
	if !cmd.Has(spec.MultiStep) {
		return cmd.handler(c, args)
	}

	c.Progress.budget = stepRows
	err := cmd.handler(c, args)
	if !errors.Is(err, ErrUnfinished) {
		c.Progress = Progress{}
	}
	return err
}

// Short names for the flags of the table's entries.
const (
	// pointRead looks up one row.
	pointRead = spec.PointRead
	// read looks at several rows, which must all be from one moment.
	read = spec.SnapshotRead
	// create writes, and may store the names that it is given.
	create = spec.Write | spec.StoresNames
	// update changes or deletes only rows that exist.
	update = spec.Write
	// bulkDelete deletes any number of rows, in steps.
	bulkDelete = spec.Write | spec.MultiStep
)

// Short names for where the table's entries have their keys.
var (
	firstArg      = spec.FirstArg
	everyArg      = spec.EveryArg
	everyOtherArg = spec.EveryOtherArg
	wholeKeyspace = spec.WholeKeyspace
)

// ssdb returns the entry of one of SSDB's commands. By convention its name is in
// lower case, and doc says what it does and then, after a semicolon, what it returns.
func ssdb(syntax string, flags spec.Flags, keys spec.KeySpec, run handler, doc string) Command {
	return Command{Spec: spec.New(spec.SSDB, syntax, flags, keys, doc), handler: run}
}

// redis returns the entry of one of Redis's commands. By convention its name is in
// upper case, and doc says only how it differs from Redis.
func redis(syntax string, flags spec.Flags, keys spec.KeySpec, run handler, doc string) Command {
	return Command{Spec: spec.New(spec.Redis, syntax, flags, keys, doc), handler: run}
}

// both returns the entry of a command that SSDB and Redis have in common. It is
// written as an entry of SSDB's.
func both(syntax string, flags spec.Flags, keys spec.KeySpec, run handler, doc string) Command {
	return Command{Spec: spec.New(spec.Both, syntax, flags, keys, doc), handler: run}
}
