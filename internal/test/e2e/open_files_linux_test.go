package e2e

import (
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This test checks that idle connections cannot use up the file descriptors that the store needs.

func TestIdleConnectionsLeaveFilesForTheStore(t *testing.T) {
	t.Parallel()
	web := testkit.FreeAddr(t)
	n := newNode(t, "--http", web, "--write-buffer-size", "1MiB")
	n.args = append([]string{"-c", `ulimit -n 1024 && exec "$0" "$@"`, n.path}, n.args...)
	n.path = "/bin/sh"
	n.start()
	writer := n.client()
	write := func(key, value string) {
		t.Helper()
		if reply, err := writer.Do(t.Context(), "set", key, value); err != nil || reply.Err() != nil {
			t.Fatalf("set %s: %v, %v", key, err, reply.Err())
		}
	}

	write("first", "1")

	for _, addr := range []string{n.addr, web} {
		for range 1100 {
			idle, err := net.DialTimeout("tcp", addr, testkit.WaitTimeout)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { idle.Close() })
		}
	}

	// These writes fill the write buffer several times, and each flush needs new files.
	for i := range 40 {
		write("k"+strconv.Itoa(i), strings.Repeat("v", 100_000))
	}

	mustRun(t, "status", "--addr", n.addr)
	client := http.Client{Timeout: testkit.WaitTimeout}
	health, err := client.Get("http://" + web + "/healthz")
	if err != nil {
		t.Fatal(err)
	}
	defer health.Body.Close()
	if health.StatusCode != http.StatusOK {
		t.Errorf("/healthz: %s", health.Status)
	}
	n.awaitLog("raise ulimit -n")
}
