package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// This file splits the text of an ssdb.conf into entries. Indentation puts each line in
// a section, so that
//
//	server:
//		port: 8888
//
// gives the entries "server" and "server.port". SSDB itself wants one tab for each level.
// This parser also accepts what editors make of such a file: spaces, any line ending, a
// byte order mark, and any letter case.

// schema lists the names that SSDB allows in each section, by the section's path.
var schema = map[string][]string{
	"":                    {"work_dir", "pidfile", "server", "replication", "logger", "leveldb"},
	"server":              {"ip", "port", "auth", "readonly", "allow", "deny", "slowlog_timeout"},
	"replication":         {"binlog", "sync_speed", "slaveof"},
	"replication.binlog":  {"capacity"},
	"replication.slaveof": {"id", "type", "host", "ip", "port", "auth", "recv_timeout"},
	"logger":              {"level", "output", "rotate"},
	"logger.rotate":       {"size"},
	"leveldb": {
		"cache_size", "write_buffer_size", "block_size", "compaction_speed", "compression", "max_open_files",
	},
}

// entry is one line that is neither blank nor a comment. It is a setting, or the
// heading of a section.
type entry struct {
	// line counts from 1, and indent is in columns.
	line, indent int
	// path is the names of the enclosing sections and of the entry, joined by dots.
	path  string
	value string
	// known says that the schema has this path.
	known bool
	// syntaxError is set for a tuning setting whose line is malformed or in the wrong
	// section. Such a line is ignored with a warning.
	syntaxError string
}

// errorf returns an error about the entry. It gives the line's number and never its
// text, which may hold a password.
func (e entry) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s", e.line, fmt.Sprintf(format, args...))
}

// leadingName matches the name of a setting at the start of a line's text.
var leadingName = regexp.MustCompile(`^[\w.-]*`)

// parseEntries returns the entries of a file, in order.
func parseEntries(data []byte) ([]entry, error) {
	lines, err := splitLines(data)
	if err != nil {
		return nil, err
	}

	var entries []entry
	// open is the stack of entries that the next line can be nested in. At its bottom is
	// the top level of the file, which no line closes.
	open := []entry{{indent: -1, known: true}}
	for i, line := range lines {
		text := strings.TrimSpace(line)
		if text == "" || text[0] == '#' {
			continue
		}

		e := entry{line: i + 1, indent: indentWidth(line[:strings.Index(line, text)])}
		parents, err := e.parseLine(text, open)
		name := strings.ToLower(leadingName.FindString(text))
		switch {
		case err == nil:
			open = append(parents, e)
		case isTuningName(name):
			// The bad line neither opens nor closes a section, so that the lines after it
			// keep their paths.
			e.path = name
			e.syntaxError = err.Error()
		default:
			return nil, e.errorf("%v", err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// splitLines decodes a file by its byte order mark, if it has one, and splits it at
// every kind of line ending.
func splitLines(data []byte) ([]string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	return strings.Split(text, "\n"), nil
}

// parseLine sets e's path and value from the text of its line. It returns the open
// entries that e is nested in, which are those with a smaller indent.
func (e *entry) parseLine(text string, open []entry) (parents []entry, err error) {
	separator := strings.IndexAny(text, ":=")
	name := strings.ToLower(strings.TrimSpace(text[:max(separator, 0)]))
	if name == "" || name != leadingName.FindString(name) {
		return nil, errors.New(`expected "name: value" or a # comment, in UTF-8`)
	}
	e.value = strings.TrimSpace(text[separator+1:])

	parents = open
	for parents[len(parents)-1].indent >= e.indent {
		parents = parents[:len(parents)-1]
	}
	return parents, e.resolvePath(name, parents)
}

// resolvePath puts e in the innermost of its parents that allows this name. That need
// not be the nearest one, because a file that mixes tabs and spaces has uneven indents.
//
// A name that SSDB does not have at all is left unknown, and so is everything nested in
// it. A name that belongs in some other section is an error.
func (e *entry) resolvePath(name string, parents []entry) error {
	nearest := parents[len(parents)-1]
	e.path = joinPath(nearest.path, name)
	if !nearest.known {
		return nil
	}

	for _, parent := range slices.Backward(parents) {
		if path := joinPath(parent.path, name); isKnownPath(path) {
			e.path = path
			e.known = true
			return nil
		}
	}

	sections := sectionsAllowing(name)
	if len(sections) == 0 {
		return nil
	}
	return fmt.Errorf("%s is out of place: indent it below %s", name, strings.Join(sections, " or "))
}

// sectionsAllowing returns the paths of the sections that allow a name, sorted.
func sectionsAllowing(name string) []string {
	var sections []string
	for section, names := range schema {
		if slices.Contains(names, name) {
			sections = append(sections, section)
		}
	}
	slices.Sort(sections)
	return sections
}

func isKnownPath(path string) bool {
	lastDot := strings.LastIndexByte(path, '.')
	if lastDot == 0 {
		return false // Otherwise ".server" would pass for a name at the top level.
	}
	section := path[:max(lastDot, 0)]
	name := path[lastDot+1:]
	return slices.Contains(schema[section], name)
}

func joinPath(section, name string) string {
	if section == "" {
		return name
	}
	return section + "." + name
}

const tabWidth = 4

// indentWidth returns the width of an indent in columns. A tab advances to the next
// multiple of tabWidth.
func indentWidth(indent string) int {
	width := 0
	for _, r := range indent {
		if r == '\t' {
			width += tabWidth - width%tabWidth
		} else {
			width++
		}
	}
	return width
}
