package e2e

import (
	"context"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file runs ssdbjet commands that exit by themselves, such as status, verify and promote.

// run runs an ssdbjet command in an empty folder, and waits until it exits.
func run(t testing.TB, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	return runWith(t, binary, args...)
}

// runWith is run with another build of ssdbjet.
func runWith(t testing.TB, program string, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout = &out
	cmd.Stderr = &errOut
	cmd.Dir = t.TempDir()
	cmd.WaitDelay = time.Second

	// A failure is for the caller to judge, unless the command did not start or ran out of time.
	err := cmd.Run()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("ssdbjet %q: %v\n%s", args, err, errOut.String())
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

// mustRun is run for a command that must succeed. It returns the standard output.
func mustRun(t testing.TB, args ...string) string {
	t.Helper()
	return mustRunWith(t, binary, args...)
}

// mustRunWith is mustRun with another build of ssdbjet.
func mustRunWith(t testing.TB, program string, args ...string) string {
	t.Helper()
	stdout, stderr, status := runWith(t, program, args...)
	if status != 0 {
		t.Fatalf("ssdbjet %q ended with status %d: %s", args, status, stderr)
	}
	return stdout
}

// mustFail runs a command that must fail and print exactly one line, which must contain text. It returns
// the standard error.
func mustFail(t testing.TB, text string, args ...string) string {
	t.Helper()
	_, stderr, status := run(t, args...)
	// A test may repeat a flag to override one that it always passes. The command warns about that, and
	// the warning does not count as a line.
	lines := strings.Count(stderr, "\n") - strings.Count(stderr, "this flag takes one value")
	if status == 0 || lines != 1 || !strings.Contains(stderr, text) {
		t.Errorf("ssdbjet %q ended with status %d and %q; want a failure and one line with %q",
			args, status, stderr, text)
	}
	return stderr
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func httpGet(t testing.TB, url string) (status int, body string) {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}
