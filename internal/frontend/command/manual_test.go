package command

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/reference/commands.md")

const (
	manualPath    = "../../../docs/reference/commands.md"
	updateCommand = "go test ./internal/frontend/command -run Manual -update"
	// generatedMarker separates the page's prose from its generated tables.
	generatedMarker = "<!-- The rest is made by: " + updateCommand + " -->\n"
)

// manualKind returns the word for the manual's column "kind".
func manualKind(command *entry) string {
	switch {
	case command.Has(spec.MultiStep):
		return "steps"
	case command.Writes():
		return "write"
	case command.Has(spec.PointRead | spec.SnapshotRead):
		return "read"
	}
	return ""
}

// manualRows returns a table row for each of the commands that are in family.
func manualRows(commands []*entry, family spec.Family) string {
	var rows strings.Builder
	for _, command := range commands {
		if command.Family&family == 0 {
			continue
		}

		syntax := command.Syntax
		doc := command.Doc
		if command.Family == spec.Both && family == spec.Redis { // The entry is written in SSDB's style.
			syntax = strings.ToUpper(command.Name) + syntax[len(command.Name):]
			doc = ""
		}
		fmt.Fprintf(&rows, "| `%s` | %s | %s |\n", strings.ReplaceAll(syntax, "|", `\|`), manualKind(command), doc)
	}
	return rows.String()
}

func manualTables() string {
	var tables strings.Builder
	for _, group := range allEntries() {
		fmt.Fprintf(&tables, "\n## %s\n", group.Title)
		if rows := manualRows(group.Commands, spec.SSDB); rows != "" {
			tables.WriteString("\n| SSDB | kind | description |\n|---|---|---|\n" + rows)
		}
		if rows := manualRows(group.Commands, spec.Redis); rows != "" {
			tables.WriteString("\n| Redis | kind | notes |\n|---|---|---|\n" + rows)
		}
	}
	return tables.String()
}

func TestManualMatchesTheTable(t *testing.T) {
	page, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, _ := strings.Cut(string(page), generatedMarker)

	if *update {
		if err := os.WriteFile(manualPath, []byte(prose+generatedMarker+manualTables()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if tables != manualTables() {
		t.Fatal("docs/reference/commands.md is out of date: run " + updateCommand)
	}
}
