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

const tabWidth = 4

// schema lists what may stand below each section, by the section's path.
var schema = map[string][]string{
	"":                    {"work_dir", "pidfile", "server", "replication", "logger", "leveldb"},
	"server":              {"ip", "port", "auth", "readonly", "allow", "deny", "slowlog_timeout"},
	"replication":         {"binlog", "sync_speed", "slaveof"},
	"replication.binlog":  {"capacity"},
	"replication.slaveof": {"id", "type", "host", "ip", "port", "auth", "recv_timeout"},
	"logger":              {"level", "output", "rotate"},
	"logger.rotate":       {"size"},
	"leveldb":             {"cache_size", "write_buffer_size", "block_size", "compaction_speed", "compression", "max_open_files"},
}

// An entry is one line that is neither blank nor a comment.
type entry struct {
	line, indent int
	path, value  string
	known        bool
	// mistake says why the line of a tuning setting is passed over, if it is.
	mistake string
}

// errorf never quotes the line, which may hold a password.
func (e entry) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s", e.line, fmt.Sprintf(format, args...))
}

// parseEntries gives each line its path, such as "server.port".
func parseEntries(data []byte) ([]entry, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	var entries []entry
	open := []entry{{indent: -1, known: true}}
	for i, line := range strings.Split(text, "\n") {
		body := strings.TrimSpace(line)
		if body == "" || body[0] == '#' {
			continue
		}
		e := entry{line: i + 1, indent: indentWidth(line[:strings.Index(line, body)])}
		sections, err := e.read(body, open)
		name := strings.ToLower(firstWord.FindString(body))
		switch {
		case err == nil:
			open = append(sections, e)
		case isTuningName(name):
			// The line opens and closes no section, so it hides no line after it.
			e.path = name
			e.mistake = err.Error()
		default:
			return nil, e.errorf("%v", err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

var firstWord = regexp.MustCompile(`^[\w.-]*`)

// read takes e's path and value from a line, and returns those of the open
// sections that the line stands in.
func (e *entry) read(body string, open []entry) ([]entry, error) {
	sep := strings.IndexAny(body, ":=")
	key := strings.ToLower(strings.TrimSpace(body[:max(sep, 0)]))
	if key == "" || key != firstWord.FindString(key) {
		return nil, errors.New(`expected "name: value" or a # comment, in UTF-8`)
	}
	e.value = strings.TrimSpace(body[sep+1:])
	for open[len(open)-1].indent >= e.indent {
		open = open[:len(open)-1]
	}
	return open, e.place(key, open)
}

// place puts e below the innermost open section that has such a setting, which
// forgives the uneven indents of a file that mixes tabs and spaces.
func (e *entry) place(key string, open []entry) error {
	inner := open[len(open)-1]
	e.path = joinPath(inner.path, key)
	if !inner.known {
		return nil
	}
	for _, section := range slices.Backward(open) {
		if path := joinPath(section.path, key); isKnownPath(path) {
			e.path = path
			e.known = true
			return nil
		}
	}
	var homes []string
	for section, keys := range schema {
		if slices.Contains(keys, key) {
			homes = append(homes, section)
		}
	}
	if len(homes) == 0 {
		return nil
	}
	slices.Sort(homes)
	return fmt.Errorf("%s is out of place: indent it below %s", key, strings.Join(homes, " or "))
}

func isKnownPath(path string) bool {
	dot := strings.LastIndexByte(path, '.')
	return dot != 0 && slices.Contains(schema[path[:max(dot, 0)]], path[dot+1:])
}

func joinPath(section, key string) string {
	if section == "" {
		return key
	}
	return section + "." + key
}

func indentWidth(indent string) int {
	n := 0
	for _, r := range indent {
		n++
		if r == '\t' {
			n += -n & (tabWidth - 1)
		}
	}
	return n
}
