package datacmd_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/datacmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// These tests use only the package's exported API, as a script engine or a proxy
// would. They have no connection, no session and no protocol.

// A recorder is a reply.Writer that writes down each call, with its type.
type recorder struct{ calls []string }

func (r *recorder) add(format string, args ...any) {
	r.calls = append(r.calls, fmt.Sprintf(format, args...))
}

func (r *recorder) String() string { return strings.Join(r.calls, " ") }

func (r *recorder) OK()                   { r.add("ok") }
func (r *recorder) Status(text string)    { r.add("status(%s)", text) }
func (r *recorder) Int(n int64)           { r.add("int(%d)", n) }
func (r *recorder) Score(score int64)     { r.add("score(%d)", score) }
func (r *recorder) Bulk(value []byte)     { r.add("bulk(%s)", value) }
func (r *recorder) Null()                 { r.add("null") }
func (r *recorder) NullArray()            { r.add("nullarray") }
func (r *recorder) Array(n int)           { r.add("array(%d)", n) }
func (r *recorder) Item(value []byte)     { r.Bulk(value) }
func (r *recorder) ItemInt(n int64)       { r.Int(n) }
func (r *recorder) ItemScore(score int64) { r.Score(score) }
func (r *recorder) Err() error            { return nil }

func (r *recorder) Error(kind reply.Kind, text string) {
	names := map[reply.Kind]string{reply.Failed: "failed", reply.BadRequest: "badrequest"}
	r.add("%s(%s)", names[kind], text)
}

func (r *recorder) List(kind reply.ListKind, fill func() error) error {
	names := map[reply.ListKind]string{reply.Values: "values", reply.Map: "map", reply.Scored: "scored"}
	r.add("%s[", names[kind])
	err := fill()
	r.add("]")
	return err
}

// openStore returns an empty store that accepts writes, and whose clock stands still.
func openStore(t *testing.T) *engine.Engine {
	now := time.Now()
	store, err := engine.Open(t.TempDir(), engine.Options{Now: func() time.Time { return now }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	if _, err := store.Lead(engine.LeadOptions{}); err != nil {
		t.Fatal(err)
	}
	return store
}

func allCommands() []datacmd.Command {
	var commands []datacmd.Command
	for _, group := range datacmd.Groups() {
		commands = append(commands, group.Commands...)
	}
	return commands
}

// A request is a command with its arguments, and the family by whose rules it runs.
type request struct {
	command datacmd.Command
	family  spec.Family
	args    [][]byte
}

func (r request) String() string { return fmt.Sprintf("%q with %s", r.command.Syntax, r.args) }

// parseRequest takes a name in upper case as Redis's command, and any other as SSDB's.
func parseRequest(t *testing.T, line string) request {
	t.Helper()
	words := bytes.Fields([]byte(line))
	name := string(words[0])
	args := words[1:]
	family := spec.SSDB
	if name == strings.ToUpper(name) {
		family = spec.Redis
	}

	for _, command := range allCommands() {
		if command.Name == strings.ToLower(name) && command.Family&family != 0 && command.AcceptsArgCount(len(args)) {
			return request{command: command, family: family, args: args}
		}
	}
	t.Fatalf("no command takes %q", line)
	return request{}
}

// runOn runs all steps of the request, and returns its recorded reply. tx may be nil.
func (r request) runOn(view *engine.View, tx *engine.Tx) (string, error) {
	var replies recorder
	c := &datacmd.Context{View: view, Tx: tx, Reply: &replies, Family: r.family, Cursors: new(datacmd.Cursors)}
	err := datacmd.ErrUnfinished
	for errors.Is(err, datacmd.ErrUnfinished) {
		err = r.command.Run(c, r.args)
	}
	return replies.String(), err
}

// run runs the request on a snapshot or in a write, whichever its entry asks for,
// and returns its recorded reply.
func (r request) run(store *engine.Engine) string {
	var result string
	var err error
	if r.command.Writes() {
		_, err = store.Write(func(tx *engine.Tx) (err error) {
			result, err = r.runOn(&tx.View, tx)
			return err
		})
	} else {
		err = store.Read(func(view *engine.View) (err error) {
			result, err = r.runOn(view, nil)
			return err
		})
	}
	if err == nil {
		return result
	}

	var failure recorder
	if typed, ok := errors.AsType[*reply.Error](err); ok {
		failure.Error(typed.Kind, typed.Text)
	} else {
		failure.Error(reply.Failed, err.Error())
	}
	return failure.String()
}
