package command

import (
	"maps"
	"slices"
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/datacmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// A table finds a command by its name. It joins the tables of datacmd, servercmd
// and multi.go.
type table struct {
	commands []*namedCommand // They are sorted by name.
	byName   map[string]*namedCommand
	// unknown stands for every name that is no command, so that those are counted too.
	unknown *namedCommand
}

// maxCommandName is an upper bound for the length of a command's name.
const maxCommandName = 24

// A namedCommand is a name with its meaning in SSDB and its meaning in Redis.
// Either may be nil, and both may be the same entry.
type namedCommand struct {
	id          int // The index in table.commands.
	name        string
	ssdb, redis *entry
	// isData says that one of the meanings is a data command, so that the first
	// argument is neither a value nor a password.
	isData bool
}

// An entry is one meaning of a name. Exactly one of data, server and session is set.
type entry struct {
	spec.Spec
	data   *datacmd.Command
	server *servercmd.Command
	// session is the handler of a command that the dispatcher implements itself.
	session func(*Session) error
}

// allEntries returns every command, under the headings of the manual.
func allEntries() []spec.Group[*entry] {
	data := toEntries(datacmd.Groups(), func(command *datacmd.Command) *entry {
		return &entry{Spec: command.Spec, data: command}
	})
	server := toEntries(servercmd.Groups(), func(command *servercmd.Command) *entry {
		return &entry{Spec: command.Spec, server: command}
	})
	transactions := []spec.Group[*entry]{{Title: "Transactions", Commands: transactionCommands()}}
	return slices.Concat(data, transactions, server)
}

func toEntries[Command any](groups []spec.Group[Command], toEntry func(*Command) *entry) []spec.Group[*entry] {
	converted := make([]spec.Group[*entry], len(groups))
	for i, group := range groups {
		converted[i].Title = group.Title
		for j := range group.Commands {
			converted[i].Commands = append(converted[i].Commands, toEntry(&group.Commands[j]))
		}
	}
	return converted
}

func newTable() *table {
	t := &table{byName: map[string]*namedCommand{}, unknown: &namedCommand{name: "unknown"}}
	t.commands = []*namedCommand{t.unknown}
	for _, group := range allEntries() {
		for _, e := range group.Commands {
			t.add(e)
		}
	}

	slices.SortFunc(t.commands, func(a, b *namedCommand) int { return strings.Compare(a.name, b.name) })
	for i, command := range t.commands {
		command.id = i
	}
	return t
}

func (t *table) add(e *entry) {
	command := t.byName[e.Name]
	if command == nil {
		command = &namedCommand{name: e.Name}
		t.byName[e.Name] = command
		t.commands = append(t.commands, command)
	}

	if e.Family&spec.SSDB != 0 {
		command.ssdb = e
	}
	if e.Family&spec.Redis != 0 {
		command.redis = e
	}
	if e.data != nil {
		command.isData = true
	}
}

// names returns the sorted names of all commands.
func (t *table) names() []string { return slices.Sorted(maps.Keys(t.byName)) }

// find looks up a name in any letter case, without allocating. It returns t.unknown
// if there is no such command.
func (t *table) find(name []byte) *namedCommand {
	var lower [maxCommandName]byte
	if len(name) > len(lower) {
		return t.unknown
	}
	for i, b := range name {
		if b >= 'A' && b <= 'Z' {
			b += 'a' - 'A'
		}
		lower[i] = b
	}

	if command := t.byName[string(lower[:len(name)])]; command != nil {
		return command
	}
	return t.unknown
}

// writes reports whether either meaning of the name writes.
func (c *namedCommand) writes() bool {
	return c.ssdb != nil && c.ssdb.Writes() || c.redis != nil && c.redis.Writes()
}

// resolve returns the meaning of a request, and the dialect in which to encode its
// reply. The entry is nil if the name has no meaning in the request's protocol.
//
// Over RESP a name has Redis's meaning. It has SSDB's only if Redis lacks the name,
// or if the arguments can only be those of one of SSDB's scans.
func (c *namedCommand) resolve(args [][]byte, resp bool) (*entry, protocol.Dialect) {
	switch {
	case !resp:
		return c.ssdb, protocol.Native
	case c.ssdb == nil:
		return c.redis, protocol.Redis
	case c.redis == nil, c.ssdb.AcceptsArgCount(len(args)) && datacmd.IsSSDBScan(c.name, args):
		return c.ssdb, protocol.Passthrough
	}
	return c.redis, protocol.Redis
}
