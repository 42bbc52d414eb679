package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Imports point at the vocabulary, and only the daemon knows all the parts.
func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	const module = "github.com/ssdbjet/ssdbjet/"
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	barred := map[string][]string{
		"binlog":   {"source", "sink", "daemon", "internal/storage/engine", "internal/feed/transport", "internal/feed/wire"},
		"source":   {"sink", "daemon", "internal/storage/engine"},
		"sink":     {"source", "daemon", "internal/storage/engine"},
		"internal": {"daemon"},
	}
	checked := 0
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		deps := strings.Fields(line)
		top, _, _ := strings.Cut(deps[0], "/")
		for _, bad := range barred[top] {
			checked++
			if slices.Contains(deps[1:], bad) {
				t.Errorf("%s depends on %s", deps[0], bad)
			}
		}
	}
	if checked < 20 {
		t.Errorf("only %d pairs were checked", checked)
	}
}
