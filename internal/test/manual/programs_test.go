//go:build unix

package manual

// This file provides the programs that the tasks call.

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// buildDir holds the programs that are built once for all tasks.
var buildDir string

func TestMain(m *testing.M) {
	// The tasks mostly wait, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "6") // The flag exists.
	flag.Parse()

	var err error
	buildDir, err = os.MkdirTemp("", "ssdbjet-manual")
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// programs maps the name of each program that a task may call to a function that
// returns its path. The function skips the task if the program is not available.
var programs = map[string]func(testing.TB) string{
	"ssdbjet":      builtOnce("ssdbjet", "github.com/ssdbjet/ssdbjet/cmd/ssdbjet"),
	"nats-server":  builtOnce("nats-server", "github.com/nats-io/nats-server/v2"),
	"ssdbjet-old":  testkit.Release1,
	"ssdb-server":  testkit.SSDBServer,
	"redis-cli":    installed("redis-cli"),
	"redis-server": installed("redis-server"),
	"curl":         installed("curl"),
	"jq":           installed("jq"),
	"openssl":      installed("openssl"),
	"sqlite3":      installed("sqlite3"),
}

// builtOnce provides a Go program, which it builds when the first task needs it.
func builtOnce(name, importPath string) func(testing.TB) string {
	build := sync.OnceValues(func() ([]byte, error) {
		return exec.Command("go", "build", "-o", filepath.Join(buildDir, name), importPath).CombinedOutput()
	})
	return func(t testing.TB) string {
		if output, err := build(); err != nil {
			t.Fatalf("cannot build %s: %v\n%s", name, err, output)
		}
		return filepath.Join(buildDir, name)
	}
}

// installed provides a program from PATH. Without it the task is skipped, or with CI=true fails.
func installed(name string) func(testing.TB) string {
	return func(t testing.TB) string {
		path, err := exec.LookPath(name)
		if err != nil && os.Getenv("CI") == "true" {
			t.Fatalf("CI needs %s: %v", name, err)
		}
		if err != nil {
			t.Skipf("install %s to run this task", name)
		}
		return path
	}
}

// taskEnvironment returns the environment of a task's shell. Its PATH has every
// program that the actions call.
func taskEnvironment(t *testing.T, actions []action) []string {
	t.Helper()
	var scripts strings.Builder
	for _, a := range actions {
		scripts.WriteString(a.script)
	}

	linkDir := t.TempDir()
	for name, locate := range programs {
		if !regexp.MustCompile(`(^|[\s(])` + name + `\s`).MatchString(scripts.String()) {
			continue
		}
		path, err := filepath.Abs(locate(t))
		if err == nil {
			err = os.Symlink(path, filepath.Join(linkDir, name))
		}
		if err != nil {
			t.Fatal(err)
		}
	}

	// A developer's own SSDBJET_ variables would change what the commands do.
	var env []string
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "SSDBJET_") && !strings.HasPrefix(variable, "REDISCLI_") {
			env = append(env, variable)
		}
	}

	// GOBIN comes first in PATH, so the task that runs "go install" uses what it installed.
	goBin := t.TempDir()
	searchPath := strings.Join([]string{goBin, linkDir, os.Getenv("PATH")}, string(os.PathListSeparator))
	return append(env, "GOBIN="+goBin, "PATH="+searchPath, "TMPDIR="+t.TempDir(), "no_proxy=127.0.0.1")
}
