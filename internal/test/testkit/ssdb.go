package testkit

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// This file runs a real SSDB, for the tests of compatibility and migration.

// SSDBOptions are the settings of a real SSDB. The zero value is a master.
type SSDBOptions struct {
	// Dir is SSDB's work folder. The default is a new temporary folder.
	Dir string
	// Password must have at least 32 characters.
	Password string
	// NoBinlog turns SSDB's binlog off.
	NoBinlog bool
	// Capacity is how many records the binlog keeps. SSDB trims it only once it has
	// 10,000 more than that.
	Capacity int
	// SlaveOf is the address of a master to replicate from.
	SlaveOf string
}

// SSDB is a real SSDB process, which is killed when the test ends.
type SSDB struct {
	SSDBOptions
	Addr string

	t testing.TB
	// process is nil after Kill.
	process *serverProcess
}

// SSDBServer returns the path of the ssdb-server binary, from the environment
// variable SSDB_SERVER. If that is not set, it skips the test.
func SSDBServer(t testing.TB) string {
	path := os.Getenv("SSDB_SERVER")
	if path == "" {
		t.Skip("set SSDB_SERVER to the path of ssdb-server to run this test")
	}
	return path
}

// StartSSDB starts a real SSDB on a free loopback port and waits until it
// answers. Without SSDB_SERVER it skips the test.
func StartSSDB(t testing.TB, opts SSDBOptions) *SSDB {
	t.Helper()
	SSDBServer(t)
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}

	s := &SSDB{SSDBOptions: opts, Addr: ephemeralAddr(t), t: t}
	t.Cleanup(s.Kill)
	s.Start()
	return s
}

// Start starts a killed server again, on the same port. The test may have
// changed its options in the meantime.
func (s *SSDB) Start() {
	s.t.Helper()
	configPath := filepath.Join(s.t.TempDir(), "ssdb.conf")
	if err := os.WriteFile(configPath, []byte(s.config()), 0o600); err != nil {
		s.t.Fatal(err)
	}
	s.process = startServerProcess(s.t, "SSDB", exec.Command(SSDBServer(s.t), configPath))
	s.process.waitUntilReady(s.t, s.ping)
}

func (s *SSDB) ping(ctx context.Context) error {
	client, err := protocol.Dial(ctx, s.Addr, protocol.DialOptions{Password: s.Password})
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = client.Do(ctx, "ping")
	return err
}

// config returns the text of ssdb.conf, in which tabs show the nesting.
func (s *SSDB) config() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	text := fmt.Sprintf("work_dir = %s\npidfile = ./ssdb.pid\n", s.Dir)
	text += fmt.Sprintf("server:\n\tip: 127.0.0.1\n\tport: %s\n", port)
	if s.Password != "" {
		text += "\tauth: " + s.Password + "\n"
	}

	binlog := "yes"
	if s.NoBinlog {
		binlog = "no"
	}
	text += fmt.Sprintf("replication:\n\tbinlog: %s\n\t\tcapacity: %d\n", binlog, s.Capacity)
	if masterHost, masterPort, err := net.SplitHostPort(s.SlaveOf); err == nil {
		text += fmt.Sprintf("\tslaveof:\n\t\tid: master\n\t\thost: %s\n\t\tport: %s\n", masterHost, masterPort)
	}

	text += "logger:\n\tlevel: error\n\toutput: stdout\n"
	text += "leveldb:\n\tcache_size: 64\n\twrite_buffer_size: 16\n"
	return text
}

// Kill ends the process at once, and waits for it. No write is lost, because
// SSDB hands each one to the operating system before it replies.
func (s *SSDB) Kill() {
	if s.process != nil {
		s.process.kill()
		s.process = nil
	}
}

// Client returns a new connection, which is closed when the test ends.
func (s *SSDB) Client() *protocol.Client {
	s.t.Helper()
	client, err := protocol.Dial(s.t.Context(), s.Addr, protocol.DialOptions{Password: s.Password})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { client.Close() })
	return client
}
