package mirror_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// These tests check a promise of the manual: two concurrent commands on one row end as one
// of their two orders would on a single server, apart from the exceptions that it lists.
// They try every pair of writes, from every kind of starting state.

// A row is prepared at second 0. One master gets the first command at second 10,
// and the other, unaware of it, the second command at second 20. So the deadlines
// @5, @15 and @100 pass before, between and after the commands.
const (
	firstSecond  = 10
	secondSecond = 20
)

// startState is the state of a row before a pair of commands. Both masters first merge the
// commands in shared. Then they run onA and onB concurrently, and merge again.
type startState struct{ shared, onA, onB string }

// pairCommand is one command of a pair. Its text has placeholders: V for a number, T for a
// text, and @L for a late deadline. Each master fills them in with different values.
type pairCommand struct {
	command string
	// becomes is set for a command that decides what to write from what it reads.
	// It is the plain write that has the same effect, with R for the value written.
	becomes string
}

// typeCases lists the starting states and the commands for one type of row.
type typeCases struct {
	key      func(name string) binlog.Key
	starts   []startState
	commands []pairCommand
}

var nearlyLargest = strconv.Itoa(math.MaxInt64 - 300)

var casesByType = []typeCases{{
	key: kv,
	starts: []startState{
		{},
		{shared: "set K 5; del K"},
		{shared: "incr K 5; del K"},
		{shared: "set K 5", onA: "del K", onB: "expire K @5"},
		{shared: "set K 5", onA: "del K", onB: "expire K @15"},
		{shared: "set K 5", onA: "del K", onB: "expire K @100"},
		{shared: "set K 5"},
		{shared: "set K " + nearlyLargest},
		{shared: "set K text"},
		{onA: "incr K 2", onB: "incr K 3"},
		{onA: "incr K 2", onB: "set K text"},
		{shared: "setx K 5 @5"},
		{shared: "setx K 5 @15"},
		{shared: "setx K 5 @100"},
		{shared: "setx K text @5"},
		{shared: "setx K text @15"},
		{shared: "incr K 2; expire K @5", onB: "incr K 3"},
		{shared: "incr K 2; expire K @15", onB: "incr K 3"},
		{shared: "incr K 2; expire K @100", onB: "incr K 3"},
	},
	commands: []pairCommand{
		{command: "set K V"}, {command: "set K T"}, {command: "SET K V"}, {command: "SET K V KEEPTTL"},
		{command: "getset K V"}, {command: "GETSET K V"},
		{command: "setx K V @15"}, {command: "setx K V @L"}, {command: "SET K T EX @L"},
		{command: "del K"}, {command: "expire K @15"}, {command: "expire K @L"}, {command: "PERSIST K"},
		{command: "incr K V"},
		{command: "setnx K V", becomes: "set K R"},
		{command: "SET K V NX EX @L", becomes: "SET K R EX @L"},
		{command: "SET K V XX", becomes: "SET K R"},
		{command: "setbit K 12 1", becomes: "set K R"},
		{command: "APPEND K T", becomes: "set K R"},
	},
}, {
	key: func(name string) binlog.Key { return binlog.HashKey([]byte(name), []byte("f")) },
	starts: []startState{
		{},
		{shared: "hincr K f 5; hdel K f"},
		{shared: "hset K f 5"},
		{shared: "hset K f " + nearlyLargest},
		{shared: "hset K f text"},
		{onA: "hincr K f 2", onB: "hincr K f 3"},
		{onA: "hincr K f 2", onB: "hset K f text"},
	},
	commands: []pairCommand{
		{command: "hset K f V"}, {command: "hset K f T"}, {command: "hdel K f"}, {command: "hclear K"},
		{command: "hincr K f V"},
		{command: "HSETNX K f V", becomes: "hset K f R"},
	},
}, {
	key: func(name string) binlog.Key { return binlog.ZSetKey([]byte(name), []byte("m")) },
	starts: []startState{
		{},
		{shared: "zincr K m 5; zdel K m"},
		{shared: "zset K m 5"},
		{shared: "zset K m " + nearlyLargest},
		{onA: "zincr K m 2", onB: "zincr K m 3"},
	},
	commands: []pairCommand{
		{command: "zset K m V"}, {command: "zdel K m"}, {command: "zclear K"}, {command: "zincr K m V"},
		{command: "ZADD K NX V m", becomes: "zset K m R"},
		{command: "ZADD K GT V m", becomes: "zset K m R"},
	},
}}

// withValues fills in a master's own number, text and late deadline.
func (c pairCommand) withValues(number, text, late string) pairCommand {
	fill := strings.NewReplacer(" V", " "+number, " T", " "+text, "@L", late)
	return pairCommand{command: fill.Replace(c.command), becomes: fill.Replace(c.becomes)}
}

// pair is one case: a starting state and two commands. Each pair has rows of its own.
type pair struct {
	name          string
	key           func(name string) binlog.Key
	start         startState
	first, second pairCommand

	// The remaining fields are filled in as the case runs.

	// These are what each master held just before its command.
	firstSaw, secondSaw outcome
	// These are the plain writes that the commands became.
	firstBecame, secondBecame string
	// merged is how the row ended on the mirrors.
	merged outcome
	// These are how it ended on a single server, after the commands in each order, and
	// after their plain writes in each order.
	orders, ordersOfWrites []outcome
}

func allPairs() (pairs []*pair) {
	for _, kind := range casesByType {
		for _, from := range kind.starts {
			for _, first := range kind.commands {
				for _, second := range kind.commands {
					pairs = append(pairs, &pair{
						name: strconv.Itoa(len(pairs)), key: kind.key, start: from,
						first: first.withValues("200", "a", "@200"), second: second.withValues("210", "b", "@210"),
					})
				}
			}
		}
	}
	return pairs
}

func (p *pair) String() string {
	return fmt.Sprintf("after %q, %q and then %q end as %v, but their orders as %v",
		p.start, p.first.command, p.second.command, p.merged, p.orders)
}

// exception is one row of the manual's table of exceptions.
type exception struct {
	// applies picks the pairs that end as neither of their orders.
	applies func(p *pair) bool
	// holds says whether such a pair ends as the manual says instead.
	holds func(p *pair) bool
}

var exceptions = map[string]exception{
	"A sum passes 64 bits": {
		applies: func(p *pair) bool {
			return strings.HasSuffix(p.start.shared, nearlyLargest) &&
				strings.Contains(p.first.command, "incr") && strings.Contains(p.second.command, "incr")
		},
		holds: func(p *pair) bool { return strings.HasPrefix(p.merged.value, "-") },
	},
	"A renewal comes too late": {
		applies: func(p *pair) bool {
			renews := p.second.command == "expire K @210" || p.second.command == "PERSIST K" && p.secondSaw.deadline != 0
			return strings.HasSuffix(p.first.command, "@15") && p.secondSaw.exists && renews && p.merged.exists
		},
		holds: func(p *pair) bool { return p.merged.deadline == 210 || p.second.command == "PERSIST K" },
	},
	"A write depends on a read": {
		applies: func(p *pair) bool {
			return p.first.becomes+p.second.becomes != "" && !slices.Contains(p.orders, p.merged)
		},
		holds: func(p *pair) bool { return slices.Contains(p.ordersOfWrites, p.merged) },
	},
}

// documentedExceptions returns the first column of the manual's table.
func documentedExceptions(t *testing.T) (names []string) {
	manual, err := os.ReadFile("../../../docs/concepts/mirrors.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(manual), "\n| exception |")
	table, _, _ = strings.Cut(table, "\n\n")
	for i, line := range strings.Split(table, "\n") {
		if i >= 2 { // The first two lines are the heading and its rule.
			names = append(names, strings.TrimSpace(strings.Split(line, "|")[1]))
		}
	}
	slices.Sort(names)
	return names
}

func TestTheManualListsExactlyTheExceptions(t *testing.T) {
	got := documentedExceptions(t)
	want := slices.Sorted(maps.Keys(exceptions))
	if !slices.Equal(got, want) {
		t.Errorf("the manual lists %q, want %q", got, want)
	}
}

func TestConcurrentCommandsEndAsOneOfTheirOrders(t *testing.T) {
	schedules := []schedule{
		{},
		{secondMergesFirst: true},
		{firstStampedLater: true},
		{firstStampedLater: true, secondMergesFirst: true},
	}
	for _, s := range schedules {
		t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) {
			t.Parallel()
			pairs := allPairs()
			s.run(t, pairs)
			used := map[string]int{}
			wrong := 0
			for _, p := range pairs {
				if fault := p.checkOutcome(used); fault != "" {
					wrong++
					t.Errorf("%v: %s", p, fault)
				}
			}
			t.Logf("%d of %d pairs are wrong; exceptions: %v", wrong, len(pairs), used)
			if !s.firstStampedLater && len(used) != len(exceptions) {
				t.Errorf("only these exceptions occur: %v", used)
			}
		})
	}
}

// checkOutcome returns what is wrong with how a pair has ended, or "". If the pair falls under
// an exception, it counts that in used.
func (p *pair) checkOutcome(used map[string]int) string {
	if p.outlivesItsDeadline() {
		return "nobody told the key to persist"
	}
	ordered := slices.Contains(p.orders, p.merged)
	for name, e := range exceptions {
		if !e.applies(p) {
			continue
		}
		used[name]++
		if ordered || !e.holds(p) {
			return fmt.Sprintf("the manual says otherwise under %q", name)
		}
		return ""
	}
	if !ordered {
		return "the manual has no such exception"
	}
	return ""
}

// outlivesItsDeadline reports whether a key lives for ever although one of the
// commands gave it a deadline, and the other was not one that removes deadlines.
func (p *pair) outlivesItsDeadline() bool {
	gives := func(write string, saw outcome) bool {
		return strings.Contains(write, "@") && (saw.exists || !strings.HasPrefix(write, "expire"))
	}
	removes := func(write string) bool {
		name, _, _ := strings.Cut(write, " ")
		return slices.Contains([]string{"SET", "GETSET", "PERSIST"}, name) && !strings.HasSuffix(write, "KEEPTTL")
	}
	// At the second command's time, a deadline of @15 is a delete.
	secondGives := gives(p.secondBecame, p.secondSaw) && !strings.HasSuffix(p.secondBecame, "@15")
	given := gives(p.firstBecame, p.firstSaw) && !removes(p.secondBecame) || secondGives && !removes(p.firstBecame)
	return given && p.merged.exists && p.merged.deadline == 0
}
