package source

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// TestMachineScenarios runs the files in testdata. Each block in them has the command
// "run" (or "start", which begins a new simulation), some lines that change the simulated world, and
// then a trace of what the machine does until it has to wait. A line of the trace is
// "state: action -> event". The frequent request readStore is left out, and with the
// argument "quiet" so is all but the last line. To accept a new trace, run the test
// with -rewrite, and review the difference.
//
// The lines that change the world are listed in simulation.change. The store is node 1
// with dataset 7, and draws the epochs b, c, d and so on. Each request takes 10µs.
func TestMachineScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var sim *simulation
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			switch d.Cmd {
			case "start":
				sim = newSimulation(t)
			case "run":
			default:
				d.Fatalf(t, "unknown command %q", d.Cmd)
			}
			for line := range strings.Lines(d.Input) {
				sim.change(strings.Fields(line))
			}
			trace := sim.run()
			if d.HasArg("quiet") {
				return lastLine(trace)
			}
			return trace
		})
	})
}

func lastLine(text string) string {
	return text[strings.LastIndex(strings.TrimSuffix(text, "\n"), "\n")+1:]
}

// change applies one line of a scenario.
func (s *simulation) change(words []string) {
	verb := words[0]
	options := map[string]string{}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		options[name] = value
	}
	has := func(name string) bool {
		_, found := options[name]
		return found
	}
	number := func(name string, otherwise uint64) uint64 {
		if !has(name) {
			return otherwise
		}
		return s.parseNumber(options[name], 10)
	}

	switch verb {
	case "config": // config [strict] [prompt] [takeover] [relay] [lease] [mirrored] [predecessor=EPOCH]
		config := &s.machine.config
		config.strict = has("strict")
		config.prompt = has("prompt")
		config.takeover = has("takeover")
		config.relay = has("relay")
		config.leased = has("lease")
		config.mirrored = has("mirrored")
		if has("predecessor") {
			config.predecessor = &Predecessor{Seen: true, Epoch: binlog.Epoch(s.parseNumber(options["predecessor"], 16))}
		}
	case "promote-unseen": // promote-unseen writer=N: the node is told to succeed N now, and cannot read the feed
		s.machine.config.predecessor = &Predecessor{Decided: s.now, Writer: binlog.NodeID(number("writer", 0))}
	case "store": // store POSITION [edition=N]: the store has the changes up to there, all in one epoch
		s.loadStore(s.parsePosition(words[1]))
		s.store.Edition = binlog.Edition(number("edition", 0))
	case "copying": // the store's own COPY is under way
		s.store.Cursor = nil
	case "write": // write N [parts=N] [too-large]: the store commits N changes
		s.write(s.parseNumber(words[1], 10))
		s.nextParts = int(number("parts", 1))
		s.nextTooLarge = has("too-large")
	case "trim": // trim POSITION: the log loses the commits up to there
		s.store.Oldest = s.parsePosition(words[1])
	case "damage-log": // the log loses all its commits, and the store's state does not show it
		s.log = nil
	case "stream": // stream PREV END [writer=N] [dataset=N] [base=N] [damaged] [later-release]: someone appends
		message := simulatedMessage{storedAt: s.now, Header: wire.Header{
			Prev:    s.parsePosition(words[1]),
			End:     s.parsePosition(words[2]),
			Writer:  binlog.NodeID(number("writer", thisNode)),
			Dataset: binlog.DatasetID(number("dataset", simulatedDataset)),
			Base:    number("base", 0),
		}}
		if has("damaged") {
			message.readErr = codec.ErrDamaged
		} else if has("later-release") {
			message.readErr = codec.ErrVersion
		}
		s.messages = append(s.messages, message)
	case "age-out": // all of the stream's messages expire
		s.expired = len(s.messages)
	case "recreate": // the stream is deleted, and made again
		s.messages = nil
		s.expired = 0
		s.created = s.now
	case "rival": // another source answers requests
		s.hasRival = true
	case "disconnect":
		s.disconnected = true
	case "reconnect":
		s.disconnected = false
		s.reconnected = true
	case "lose-ack": // the next message is stored, but its acknowledgement is lost
		s.loseAck = true
	case "disk-full": // disk-full [off]: the broker refuses appends
		s.diskFull = !has("off")
	case "lose-lease":
		s.leaseErr = errors.New("the lease has expired")
	case "fail-lead": // Leader.Lead fails
		s.leadErr = errors.New("disk error")
	case "fail-server": // the next startServer fails
		s.failServer = true
	case "after-read": // after-read LINE: apply the line just after the next readStore
		s.afterRead = words[1:]
	case "before-append": // before-append LINE: apply the line just before the next append
		s.beforeAppend = words[1:]
	case "override":
		s.env.override = true
	case "handover":
		s.env.handover = true
	case "shutdown":
		s.env.shuttingDown = true
	case "confirm": // a caller asks for an ownership check
		s.wakeWith = checkRequested
	case "wait": // wait DURATION: time passes, and the check timer fires
		duration, err := time.ParseDuration(words[1])
		if err != nil {
			s.t.Fatal(err)
		}
		s.now = s.now.Add(duration)
		s.wakeWith = ticked
	default:
		s.t.Fatalf("unknown change %q", verb)
	}
}

func (s *simulation) parseNumber(text string, base int) uint64 {
	n, err := strconv.ParseUint(text, base, 64)
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}

// parsePosition reads what short writes.
func (s *simulation) parsePosition(text string) binlog.Position {
	epoch, seq, _ := strings.Cut(text, ":")
	return at(binlog.Epoch(s.parseNumber(epoch, 16)), s.parseNumber(seq, 10))
}

// short writes a position without the epoch's leading zeros, such as "a:10".
func short(p binlog.Position) string { return fmt.Sprintf("%x:%d", uint64(p.Epoch), p.Seq) }

func TestSendingACommitGroupAllocatesNothingInTheMachine(t *testing.T) {
	sim := newSimulation(t)
	sim.run()
	m := sim.machine
	store := sim.store

	allocations := testing.AllocsPerRun(100, func() {
		group := packedGroup{prev: store.Position, parts: 1, fits: true}
		store.Position.Seq++
		group.end = store.Position

		m.step(&event{kind: woken})
		m.step(&event{kind: storeRead, store: store})
		m.step(&event{kind: groupPacked, group: group})
		m.step(&event{kind: appended, streamSeq: m.stream.last + 1})
		if next := m.step(&event{kind: storeRead, store: store}); next[0].kind != awaitWork {
			t.Fatalf("the machine asks for %s", actionNames[next[0].kind])
		}
	})
	if allocations != 0 {
		t.Errorf("one commit group takes %v allocations", allocations)
	}
}
