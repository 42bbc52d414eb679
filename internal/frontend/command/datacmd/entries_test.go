package datacmd_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/datacmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// These tests check that each entry of the table tells the truth about where its
// command's keys are and whether it writes. They make their requests from the
// entry's syntax, so a new command is covered without any change here.

// innermostOption matches a pair of brackets that contains no others.
var innermostOption = regexp.MustCompile(`\[([^\[\]]*)\]`)

// expandOptions returns every way to use or leave out the optional parts of a syntax.
func expandOptions(syntax string) []string {
	at := innermostOption.FindStringSubmatchIndex(syntax)
	if at == nil {
		return []string{syntax}
	}

	var expanded []string
	choices := strings.Split(syntax[at[2]:at[3]], "|")
	for _, choice := range append(choices, "") {
		expanded = append(expanded, expandOptions(syntax[:at[0]]+choice+syntax[at[1]:])...)
	}
	return expanded
}

// fillArguments replaces the placeholders of an expanded syntax. The words "key"
// and "name" become keyPrefix and a number, and are also returned as keys.
func fillArguments(syntax, keyPrefix string) (args, keys [][]byte) {
	for _, word := range strings.Fields(syntax)[1:] {
		switch {
		case word == "...":
			continue
		case word == "key" || word == "name":
			word = fmt.Sprint(keyPrefix, len(keys))
			keys = append(keys, []byte(word))
		case word == "cursor":
			word = "0"
		case word != strings.ToUpper(word): // A word in upper case is an option, and stays.
			word = "1"
		}
		args = append(args, []byte(word))
	}
	return args, keys
}

// sampleRequests returns requests that use every part of a command's syntax, in each
// of its families, on keys that exist and on keys that do not.
func sampleRequests(command datacmd.Command) []request {
	var requests []request
	for _, syntax := range expandOptions(command.Syntax) {
		for _, keyPrefix := range []string{"old", "new"} {
			args, _ := fillArguments(syntax, keyPrefix)
			for _, family := range []spec.Family{spec.SSDB, spec.Redis} {
				if command.Family&family != 0 {
					requests = append(requests, request{command: command, family: family, args: args})
				}
			}
		}
	}
	return requests
}

// openFilledStore returns a store in which several names have a value of every
// type. "1" is among them, so that a command that took a field or a value for a key
// would find something.
func openFilledStore(t *testing.T) *engine.Engine {
	store := openStore(t)
	for _, name := range []string{"old0", "old1", "0", "1", "other"} {
		for _, line := range []string{"SET %s 5 EX 1000", "HSET %s 1 5 2 5", "ZADD %s 5 1 1 2 3 3", "RPUSH %s a b c"} {
			parseRequest(t, fmt.Sprintf(line, name)).run(store)
		}
	}

	// A new row type must be added above, or its commands would have nothing to change.
	inRolledBackWrite(t, store, func(tx *engine.Tx) {
		stored := map[binlog.Type]bool{}
		for key := range allRows(tx) {
			stored[binlog.Key(key).Type()] = true
		}
		for _, rowType := range rowtype.All[binlog.Type]() {
			if !stored[rowType] {
				t.Errorf("the store has no row of the type %v", rowType)
			}
		}
	})
	return store
}

// inRolledBackWrite calls run with a Tx whose changes are then discarded.
func inRolledBackWrite(t *testing.T, store *engine.Engine, run func(*engine.Tx)) {
	t.Helper()
	errRollBack := errors.New("roll back")
	_, err := store.Write(func(tx *engine.Tx) error {
		run(tx)
		return cmp.Or(tx.Err(), errRollBack)
	})
	if !errors.Is(err, errRollBack) {
		t.Fatal(err)
	}
}

// allRows returns the value and the deadline of every row, by its Key.
func allRows(tx *engine.Tx) map[string]string {
	rows := map[string]string{}
	tx.ScanRows(nil, binlog.EndKey(), false, func(row binlog.Row) bool {
		rows[string(row.Key)] = fmt.Sprintf("%q %d", row.Visible(), row.Deadline)
		return true
	})
	return rows
}

// changedKeys returns the Keys of the rows that were added, changed or removed.
func changedKeys(before, after map[string]string) []binlog.Key {
	either := maps.Clone(before)
	maps.Copy(either, after)

	var changed []binlog.Key
	for key := range either {
		if before[key] != after[key] {
			changed = append(changed, binlog.Key(key))
		}
	}
	return changed
}

// declares reports whether a row belongs to one of the keys that the request declares.
func (r request) declares(row binlog.Key) bool {
	owner := row.Field()
	if rowtype.Of(row.Type()).IsContainer() {
		owner = row.Name()
	}
	isOwner := func(key []byte) bool { return bytes.Equal(key, owner) }
	return r.command.KeySpec.WholeKeyspace || slices.ContainsFunc(r.command.Keys(r.args), isOwner)
}

func TestDeclaredKeysAreTheKeysOfTheSyntax(t *testing.T) {
	for _, command := range allCommands() {
		for _, syntax := range expandOptions(command.Syntax) {
			args, want := fillArguments(syntax, "key")
			if got := command.Keys(args); !slices.EqualFunc(got, want, bytes.Equal) {
				t.Errorf("%q with %s declares the keys %s, want %s", command.Syntax, args, got, want)
			}
		}
	}
}

func TestCommandsChangeOnlyTheirKeysAndOnlyIfTheyWrite(t *testing.T) {
	store := openFilledStore(t)
	for _, command := range allCommands() {
		changedAny := false
		for _, sample := range sampleRequests(command) {
			// A command that is flagged as a read gets a Tx too, so that it could write.
			inRolledBackWrite(t, store, func(tx *engine.Tx) {
				before := allRows(tx)
				_, _ = sample.runOn(&tx.View, tx) // Some combinations of options are errors.

				if !command.Writes() && tx.LoggedBytes() > 0 {
					t.Errorf("%v is not flagged as a write, but adds to the binlog", sample)
				}
				for _, key := range changedKeys(before, allRows(tx)) {
					changedAny = true
					if !sample.declares(key) {
						t.Errorf("%v changes %v, which belongs to none of its keys", sample, key)
					}
				}
			})
		}

		// This also shows that the samples exercise every command that writes.
		if changedAny != command.Writes() {
			t.Errorf("%q changes rows: %v; is flagged as a write: %v", command.Syntax, changedAny, command.Writes())
		}
	}
}

// A proxy sends a request to the node that has its keys, and that node has no others.
func TestRepliesDependOnlyOnDeclaredKeys(t *testing.T) {
	store := openFilledStore(t)
	for _, command := range allCommands() {
		if command.KeySpec.WholeKeyspace {
			continue
		}
		for _, sample := range sampleRequests(command) {
			var withAll, withDeclared string
			inRolledBackWrite(t, store, func(tx *engine.Tx) {
				withAll = fmt.Sprint(sample.runOn(&tx.View, tx))
			})
			inRolledBackWrite(t, store, func(tx *engine.Tx) {
				for key := range allRows(tx) {
					if !sample.declares(binlog.Key(key)) {
						tx.Delete(binlog.Key(key))
					}
				}
				withDeclared = fmt.Sprint(sample.runOn(&tx.View, tx))
			})

			if withAll != withDeclared {
				t.Errorf("%v answers %s, but with only its keys in the store %s", sample, withAll, withDeclared)
			}
		}
	}
}
