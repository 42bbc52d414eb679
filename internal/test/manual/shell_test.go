//go:build unix

package manual

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// shellPrelude is the first input of every shell.
//
// The trap stops the task's background processes whenever the shell ends. That
// includes a crash of the test, which closes the shell's input.
//
// redis-cli formats its replies only for a terminal, and the pages show them in
// that form. The function asks for it unless the output goes into a pipe.
const shellPrelude = `
set -o pipefail
trap 'kill -9 $(jobs -p) 2>/dev/null; wait' EXIT
redis-cli() {
	if [ -p /dev/stdout ]; then command redis-cli "$@"; else command redis-cli --no-raw "$@"; fi
}
`

// shell is one bash process that runs all the actions of a task, so that a step
// can use the variables and background jobs of earlier steps.
type shell struct {
	process *exec.Cmd
	input   io.WriteCloser
	// finished gets a value after each script, and is closed when the shell ends.
	finished chan struct{}
	// scratch holds the scripts and their outputs, away from the task's own files.
	scratch string
	scripts int
}

// startShell starts bash in dir. The shell and all that it started end with the test.
func startShell(t *testing.T, dir string, env []string) *shell {
	t.Helper()
	s := &shell{
		process:  exec.Command("bash", "--noprofile", "--norc"),
		finished: make(chan struct{}, 1),
		scratch:  t.TempDir(),
	}
	s.process.Dir = dir
	s.process.Env = env
	s.process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}

	input, inputErr := s.process.StdinPipe()
	output, outputErr := s.process.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, s.process.Start()); err != nil {
		t.Fatal(err)
	}
	s.input = input
	t.Cleanup(s.stop)

	go func() {
		defer close(s.finished)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			s.finished <- struct{}{}
		}
	}()

	if _, err := io.WriteString(input, shellPrelude); err != nil {
		t.Fatal(err)
	}
	return s
}

// run runs a script, and returns what it wrote to stdout and stderr. If
// mustSucceed is set, a command that fails ends the shell, and run returns an error.
func (s *shell) run(script string, mustSucceed bool) (string, error) {
	s.scripts++
	path := filepath.Join(s.scratch, fmt.Sprint(s.scripts))
	if err := os.WriteFile(path+".sh", []byte(script), 0o600); err != nil {
		return "", err
	}

	errexit := "+e"
	if mustSucceed {
		errexit = "-e"
	}
	// The final echo is the only thing that reaches the shell's own stdout.
	_, err := fmt.Fprintf(s.input, "set %s; source '%s.sh' </dev/null >'%[2]s.out' 2>&1; set +e; echo\n", errexit, path)
	if err != nil {
		return "", err
	}

	select {
	case _, alive := <-s.finished:
		if !alive {
			err = errors.New("a command failed")
		}
	case <-time.After(testkit.WaitTimeout):
		err = errors.New("a command did not end")
	}
	output, readErr := os.ReadFile(path + ".out")
	return string(output), errors.Join(err, readErr)
}

// stop ends the shell. An idle shell runs its trap, which waits for the task's
// processes. If the shell is stuck in a command, its process group is killed.
func (s *shell) stop() {
	const exitTimeout = 5 * time.Second
	killer := time.AfterFunc(exitTimeout, func() {
		_ = syscall.Kill(-s.process.Process.Pid, syscall.SIGKILL)
	})
	defer killer.Stop()

	s.input.Close()
	_ = s.process.Wait() // The task has already reported a command that failed.
}
