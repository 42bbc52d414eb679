package command

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/reference/commands.md")

const (
	manual = "../../../docs/reference/commands.md"
	marker = "<!-- The rest is made by: go test ./internal/frontend/command -run Manual -update -->\n"
)

func (f form) effect() string {
	switch {
	case f.mode&modeSteps != 0:
		return "steps"
	case f.mode&modeWrite != 0:
		return "write"
	case f.mode&(modePoint|modeSnapshot) != 0:
		return "read"
	}
	return ""
}

func reference() string {
	var out strings.Builder
	for _, g := range groups() {
		fmt.Fprintf(&out, "\n## %s\n", g.title)
		for _, side := range []family{ssdb, redis} {
			out.WriteString(map[family]string{ssdb: "\n| SSDB | kind | does; answers |\n", redis: "\n| Redis | kind | notes |\n"}[side] + "|---|---|---|\n")
			for _, f := range g.forms {
				syntax := f.syntax
				about := f.about
				if name := strings.Fields(syntax)[0]; f.family == both && side == redis {
					syntax = strings.ToUpper(name) + syntax[len(name):]
					about = ""
				}
				if f.family&side != 0 {
					fmt.Fprintf(&out, "| `%s` | %s | %s |\n", strings.ReplaceAll(syntax, "|", `\|`), f.effect(), about)
				}
			}
		}
	}
	return out.String()
}

func TestManualMatchesTheTable(t *testing.T) {
	page, err := os.ReadFile(manual)
	if err != nil {
		t.Fatal(err)
	}
	head, tables, _ := strings.Cut(string(page), marker)
	if *update {
		if err := os.WriteFile(manual, []byte(head+marker+reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if tables != reference() {
		t.Fatal("docs/reference/commands.md is out of date: run go test ./internal/frontend/command -run Manual -update")
	}
}
