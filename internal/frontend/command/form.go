package command

import (
	"slices"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// A handler gets the arguments after the command's name, in a number that fits
// its syntax. It writes one reply; if it fails, that and its writes are undone.
type handler func(s *Session, args [][]byte) error

// A mode says how a form runs.
type mode uint16

const (
	modePoint    mode = 1 << iota // reads one row, so it needs no snapshot
	modeSnapshot                  // reads from a snapshot
	modeWrite                     // runs on the engine's writer
	modeCreates                   // stores the names that it is given
	modeSteps                     // may take several commits
	modeAlone                     // cannot be part of a transaction
	modeWaits                     // is slow by nature, which is not for the slow log
	modeChanges                   // changes the node, which a read-only one refuses
	modeAtOnce                    // is not queued after MULTI
	modeOpen                      // needs no password
	modeListener                  // may follow SUBSCRIBE
)

// The modes that the table uses.
const (
	plain   mode = 0
	point        = modePoint
	reads        = modeSnapshot
	updates      = modeWrite
	stores       = modeWrite | modeCreates
	sweeps       = modeWrite | modeSteps
	alone        = modeAlone
	waits        = modeAlone | modeWaits
)

// A family says whose meaning a form has.
type family uint8

const (
	ssdb  family = 1 << iota // native, and over RESP if there is no redis form
	redis                    // RESP only
	both  = ssdb | redis
)

// A form is one meaning of a command's name: a row of the table.
type form struct {
	family family
	mode   mode
	// syntax is the name and the arguments, as the manual shows them, and is what
	// requests are checked against. Brackets are optional, "[a b ...]" repeats,
	// and words in upper case are options that the handler checks.
	syntax string
	run    handler
	about  string
}

// A shape is what a form's syntax says about its arguments.
type shape struct {
	min, max int
	names    []int // where the leading keys, names, fields and members stand
	// step is the length of the group that repeats from min on, or 0; stepNames
	// is where names stand in it.
	step      int
	stepNames []int
	oneKey    bool // the command is about one plain key, which the key range applies to
}

func isName(word string) bool {
	return slices.Contains([]string{"key", "name", "field", "member"}, word)
}

func parseSyntax(syntax string) (name string, sh shape) {
	words := strings.Fields(syntax)
	name = strings.ToLower(words[0])
	words = words[1:]
	depth := 0
	options := false
	for i, word := range words {
		depth += strings.Count(word, "[")
		switch bare := strings.Trim(word, "[]"); {
		case bare == "...":
			sh.step = sh.max - sh.min
			sh.max = MaxArgs
		case depth == 0:
			if isName(bare) && i == sh.min {
				sh.names = append(sh.names, i)
			}
			sh.min++
			sh.max++
		default:
			options = options || bare != strings.ToLower(bare)
			if isName(bare) {
				sh.stepNames = append(sh.stepNames, i-sh.min)
			}
			sh.max++
		}
		depth -= strings.Count(word, "]")
	}
	if options {
		sh.max = MaxArgs
		sh.step = 0
	}
	sh.oneKey = len(words) > 0 && words[0] == "key" && sh.step == 0
	return name, sh
}

func (sh *shape) fits(n int) bool {
	return n >= sh.min && n <= sh.max && (sh.step == 0 || (n-sh.min)%sh.step == 0)
}

// checkNames refuses names that the engine cannot take. With strict it also
// refuses those that SSDB cannot store.
func (sh *shape) checkNames(args [][]byte, strict bool) error {
	for _, i := range sh.names {
		if err := checkName(args[i], strict); err != nil {
			return err
		}
	}
	for group := sh.min; sh.step > 0 && group < len(args); group += sh.step {
		for _, i := range sh.stepNames {
			if err := checkName(args[group+i], strict); err != nil {
				return err
			}
		}
	}
	return nil
}

// maxSSDBName is the longest name in SSDB's own format.
const maxSSDBName = 255

func checkName(name []byte, strict bool) error {
	switch {
	case strict && (len(name) == 0 || len(name) > maxSSDBName):
		return errSSDBName
	case len(name) > binlog.MaxName:
		return errLongName
	}
	return nil
}

// A variant is a form that is ready to run.
type variant struct {
	form
	shape
}

func (v *variant) is(m mode) bool { return v.mode&m != 0 }

// A command is a name, with its meanings.
type command struct {
	id          int
	name        string
	group       string
	ssdb, redis *variant
}

func (c *command) writes() bool {
	return c.ssdb != nil && c.ssdb.is(modeWrite) || c.redis != nil && c.redis.is(modeWrite)
}

// pick returns the meaning of a request and the dialect of its reply. The
// variant is nil if the name has no meaning in that protocol.
func (c *command) pick(args [][]byte, resp bool) (*variant, protocol.Dialect) {
	switch {
	case !resp:
		return c.ssdb, protocol.Native
	case c.ssdb != nil && (c.redis == nil || c.ssdb.fits(len(args)) && isSSDBScan(c.name, args)):
		return c.ssdb, protocol.Passthrough
	}
	return c.redis, protocol.Redis
}

// isSSDBScan recognises the scans that programs written for SSDB send over RESP
// with SSDB's arguments. Redis would refuse each of these requests.
func isSSDBScan(name string, args [][]byte) bool {
	switch name {
	case "keys", "hkeys", "hvals":
	case "scan", "hscan", "zscan":
		if name != "scan" {
			args = args[1:]
		}
		_, cursor := parseCursor(args[0])
		if _, number := parseCursor(args[1]); cursor && !number && len(args[1]) > 0 {
			return false
		}
	default:
		return false
	}
	_, err := limit(args[len(args)-1])
	return err == nil
}

type table struct {
	commands []*command // sorted by name
	byName   map[string]*command
	unknown  *command
}

func newTable() *table {
	t := &table{byName: map[string]*command{}, unknown: &command{name: "unknown", group: groupServer}}
	t.commands = []*command{t.unknown}
	for _, g := range groups() {
		for _, f := range g.forms {
			name, sh := parseSyntax(f.syntax)
			c := t.byName[name]
			if c == nil {
				c = &command{name: name, group: g.title}
				t.byName[name], t.commands = c, append(t.commands, c)
			}
			v := &variant{f, sh}
			if f.family&ssdb != 0 {
				c.ssdb = v
			}
			if f.family&redis != 0 {
				c.redis = v
			}
		}
	}
	slices.SortFunc(t.commands, func(a, b *command) int { return strings.Compare(a.name, b.name) })
	for i, c := range t.commands {
		c.id = i
	}
	return t
}

// find looks a name up in any letter case.
func (t *table) find(name []byte) *command {
	var lower [24]byte
	if len(name) > len(lower) {
		return t.unknown
	}
	for i, c := range name {
		if c >= 'A' && c <= 'Z' {
			c += 'a' - 'A'
		}
		lower[i] = c
	}
	if c := t.byName[string(lower[:len(name)])]; c != nil {
		return c
	}
	return t.unknown
}
