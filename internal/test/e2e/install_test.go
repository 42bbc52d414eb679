package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// These tests check what a user does after installing: importing the Go packages, and completing commands
// in a shell.

func TestAnOutsideModuleImportsSinkAndDaemon(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a program")
	}
	t.Parallel()
	root, _ := filepath.Abs("../../..")
	module, err := os.ReadFile(filepath.Join(root, "go.mod"))
	sums, sumErr := os.ReadFile(filepath.Join(root, "go.sum"))
	if err != nil || sumErr != nil {
		t.Fatal(err, sumErr)
	}

	const name = "github.com/ssdbjet/ssdbjet"
	dir := t.TempDir()
	for file, text := range map[string]string{
		"go.mod": strings.Replace(string(module), name, "example.com/outside", 1) +
			fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", name, root),
		"go.sum": string(sums),
		"main.go": `package main
import ("context"; "fmt"; "` + name + `/daemon"; "` + name + `/sink")
func main() {
	node, err := daemon.Start(context.Background(), daemon.Config{Listen: "127.0.0.1:0", NATSListen: "127.0.0.1:0"})
	if err != nil { panic(err) }
	fmt.Println(node.Status().Role, sink.Sync, node.Close())
}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	program := exec.Command("go", "run", ".")
	program.Dir = dir
	if out, err := program.CombinedOutput(); err != nil || !strings.Contains(string(out), "master SYNC <nil>") {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestCompletionInBash(t *testing.T) {
	t.Parallel()
	script := mustRun(t, "completion", "bash")
	for line, want := range map[string]string{
		"ssdbjet bac":                   "backup",
		"ssdbjet verify --addr x --rep": "--repair",
		"ssdbjet restore ba":            "",
	} {
		complete := "COMP_WORDS=(" + line + "); COMP_CWORD=$((${#COMP_WORDS[@]}-1)); _ssdbjet; echo ${COMPREPLY[@]}"
		out, err := exec.Command("bash", "-c", script+complete).CombinedOutput()
		if got := strings.TrimSpace(string(out)); err != nil || got != want {
			t.Errorf("%q completes to %q (%v), want %q", line, got, err, want)
		}
	}
	mustFail(t, "bash, zsh or fish", "completion", "csh")
}
