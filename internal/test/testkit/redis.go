package testkit

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// RedisTool returns the path of redis-server, redis-cli or redis-benchmark.
// Without it the test is skipped, or with CI=true fails.
func RedisTool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI needs %s: %v", name, err)
	} else if err != nil {
		t.Skipf("install %s to run this test", name)
	}
	return path
}

// StartRedis starts an empty Redis on a free loopback port, and returns its
// address. It is killed when the test ends.
func StartRedis(t testing.TB, args ...string) string {
	t.Helper()
	server := RedisTool(t, "redis-server")
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := ln.Addr().String()
	host, port, _ := net.SplitHostPort(addr)
	ln.Close()

	var output strings.Builder
	cmd := exec.Command(server, append([]string{"--bind", host, "--port", port, "--save", "", "--dir", t.TempDir()}, args...)...)
	cmd.Stdout = &output
	cmd.Stderr = &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(done)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-done
	})
	for timeout := time.After(time.Minute); ; {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
			return addr
		}
		select {
		case <-done:
			t.Fatalf("Redis ended at its start:\n%s", output.String())
		case <-timeout:
			t.Fatalf("Redis does not answer: %v", err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
