package testkit

import (
	"context"
	"net"
	"os"
	"os/exec"
	"testing"
)

// This file runs a real Redis and its tools.

// RedisTool returns the path of redis-server, redis-cli or redis-benchmark. If the
// tool is not installed, the test is skipped. With CI=true it fails instead.
func RedisTool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI needs %s: %v", name, err)
	}
	if err != nil {
		t.Skipf("install %s to run this test", name)
	}
	return path
}

// StartRedis starts an empty Redis on a free loopback port, and returns its
// address. Redis is killed when the test ends.
func StartRedis(t testing.TB, extraArgs ...string) string {
	t.Helper()
	binary := RedisTool(t, "redis-server")
	addr := ephemeralAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	args := []string{"--bind", host, "--port", port, "--save", "", "--dir", t.TempDir()}
	args = append(args, extraArgs...)

	process := startServerProcess(t, "Redis", exec.Command(binary, args...))
	t.Cleanup(process.kill)
	process.waitUntilReady(t, func(context.Context) error {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err
	})
	return addr
}
