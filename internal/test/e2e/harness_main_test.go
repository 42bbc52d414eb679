package e2e

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
)

// This file builds the ssdbjet command before the tests run. It also lets the test binary act as a NATS
// server.

// binary is the path of the ssdbjet command, which TestMain builds once for all tests.
var binary string

// brokerEnv names the environment variable that makes the test binary run as a NATS server. That gives
// each broker a process of its own, which a test can kill. The value is three lines: the data folder, the
// listen address and the configuration file.
const brokerEnv = "E2E_BROKER"

func TestMain(m *testing.M) {
	if options := os.Getenv(brokerEnv); options != "" {
		os.Exit(runBroker(options))
	}
	os.Exit(buildAndRun(m))
}

func buildAndRun(m *testing.M) int {
	// These tests mostly wait, so more of them run at once than there are cores. This is only a default: a
	// -parallel flag on the command line overrides it.
	_ = flag.Set("test.parallel", "6") // The testing package defines this flag.
	flag.Parse()
	dir, err := os.MkdirTemp("", "ssdbjet-e2e")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(dir)

	binary = filepath.Join(dir, "ssdbjet")
	args := slices.Concat([]string{"build"}, buildFlags, []string{"-o", binary, "../../../cmd/ssdbjet"})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		fmt.Printf("cannot build ssdbjet: %v\n%s", err, out)
		return 1
	}
	return m.Run()
}

// runBroker serves NATS until SIGTERM, and returns an exit status. encoded is the value of brokerEnv.
func runBroker(encoded string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	parts := strings.Split(encoded, "\n")
	b, err := broker.Start(broker.Options{Dir: parts[0], Listen: parts[1], ConfigFile: parts[2], Logger: slog.Default()})
	if err != nil {
		fmt.Println(err)
		return 1
	}
	fmt.Println("msg=ready")
	<-ctx.Done()
	b.Close()
	return 0
}

// scaled returns the size of a workload: full, or a tenth of it with -short.
func scaled(full int) int {
	if testing.Short() {
		return full / 10
	}
	return full
}
