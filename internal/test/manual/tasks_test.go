//go:build unix

package manual

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// installTask is the only task that begins in a clone of the repository. All
// others begin in an empty folder.
const installTask = "docs/tasks/install.md"

// TestTasks runs every page in docs/tasks. It finds the pages itself, and fails
// on one that it cannot run, so no task can be left out.
func TestTasks(t *testing.T) {
	for _, name := range pagesUnder(t, "docs/tasks") {
		t.Run(strings.TrimSuffix(path.Base(name), ".md"), func(t *testing.T) {
			actions, err := parseTask(readPage(t, name))
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			if testing.Short() {
				t.Skip("it builds and runs programs")
			}

			t.Parallel()
			runTask(t, name, actions)
		})
	}
}

func runTask(t *testing.T, name string, actions []action) {
	env := taskEnvironment(t, actions)
	dir := t.TempDir()
	t.Cleanup(func() { printLogsOnFailure(t, dir) })
	if name == installTask {
		dir = repoRoot
	}

	sh := startShell(t, dir, env)
	for _, a := range withFreePorts(t, actions) {
		if a.isCheck {
			awaitOutput(t, sh, name, a)
			continue
		}

		// redis-cli exits with status 0 even if the server answers with an error.
		output, err := sh.run(a.script, true)
		if err != nil || strings.Contains(output, "(error)") {
			t.Fatalf("%s:%d: the block failed (%v):\n%s\nIts output:\n%s", name, a.line, err, a.script, output)
		}
	}

	running, err := sh.run("jobs -r", true)
	if err != nil || running != "" {
		t.Errorf("%s leaves processes running (%v):\n%s", name, err, running)
	}
}

// awaitOutput repeats a check until it prints what the page shows.
func awaitOutput(t *testing.T, sh *shell, name string, check action) {
	t.Helper()
	// Each attempt starts processes, so a faster pace would starve the nodes of CPU.
	const pollInterval = 100 * time.Millisecond
	pace := time.NewTicker(pollInterval)
	defer pace.Stop()

	testkit.Eventually(t, func() string {
		output, err := sh.run(check.script, false)
		if err != nil {
			t.Fatalf("%s:%d: %v: %s", name, check.line, err, check.script)
		}
		if outputMatches(output, check.want) {
			return ""
		}

		<-pace.C
		return fmt.Sprintf("%s:%d:\n$ %s%s\nThe page shows:\n%s", name, check.line, check.script, output, check.want)
	})
}

// printLogsOnFailure prints the log files that a failed task left in its folder.
func printLogsOnFailure(t *testing.T, dir string) {
	if !t.Failed() {
		return
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.log")) // The pattern is valid.
	for _, logPath := range paths {
		if text, err := os.ReadFile(logPath); err == nil {
			t.Logf("%s:\n%s", filepath.Base(logPath), text)
		}
	}
}
