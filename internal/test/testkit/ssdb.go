package testkit

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// SSDBOptions are the settings of a real SSDB. The zero value is a master.
type SSDBOptions struct {
	// Dir is its work folder. The default is a new one.
	Dir string
	// Password must have at least 32 characters.
	Password string
	NoBinlog bool
	// Capacity is the records that its log keeps. SSDB trims 10,000 late.
	Capacity int
	// SlaveOf is its master's address.
	SlaveOf string
}

// SSDB is a real SSDB process, which is killed when the test ends.
type SSDB struct {
	SSDBOptions
	Addr string

	t    testing.TB
	cmd  *exec.Cmd
	done chan struct{}
}

// SSDBServer returns the binary that SSDB_SERVER names, or skips the test.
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
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &SSDB{SSDBOptions: opts, Addr: ln.Addr().String(), t: t}
	ln.Close()
	t.Cleanup(s.Kill)
	s.Start()
	return s
}

// Start starts a killed server again, on the same port, with its options as
// they now are.
func (s *SSDB) Start() {
	s.t.Helper()
	conf := filepath.Join(s.t.TempDir(), "ssdb.conf")
	if err := os.WriteFile(conf, []byte(s.config()), 0o600); err != nil {
		s.t.Fatal(err)
	}
	var output strings.Builder
	cmd := exec.Command(SSDBServer(s.t), conf)
	done := make(chan struct{})
	cmd.Stdout = &output
	cmd.Stderr = &output
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.cmd = cmd
	s.done = done
	go func() {
		_ = cmd.Wait()
		close(done)
	}()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		c, err := protocol.Dial(ctx, s.Addr, protocol.DialOptions{Password: s.Password})
		if err == nil {
			_, err = c.Do(ctx, "ping")
			c.Close()
		}
		if err == nil {
			return
		}
		select {
		case <-done:
			s.t.Fatalf("SSDB ended at its start:\n%s", output.String())
		case <-ctx.Done():
			s.t.Fatalf("SSDB does not answer: %v", err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (s *SSDB) config() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	text := fmt.Sprintf("work_dir = %s\npidfile = ./ssdb.pid\nserver:\n\tip: 127.0.0.1\n\tport: %s\n", s.Dir, port)
	if s.Password != "" {
		text += "\tauth: " + s.Password + "\n"
	}
	binlog := "yes"
	if s.NoBinlog {
		binlog = "no"
	}
	text += fmt.Sprintf("replication:\n\tbinlog: %s\n\t\tcapacity: %d\n", binlog, s.Capacity)
	if host, port, err := net.SplitHostPort(s.SlaveOf); err == nil {
		text += fmt.Sprintf("\tslaveof:\n\t\tid: master\n\t\thost: %s\n\t\tport: %s\n", host, port)
	}
	return text + "logger:\n\tlevel: error\n\toutput: stdout\nleveldb:\n\tcache_size: 64\n\twrite_buffer_size: 16\n"
}

// Kill ends the process at once, which loses no write, and waits for it.
func (s *SSDB) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.done
		s.cmd = nil
	}
}

// Client returns a new connection, which is closed when the test ends.
func (s *SSDB) Client() *protocol.Client {
	s.t.Helper()
	c, err := protocol.Dial(s.t.Context(), s.Addr, protocol.DialOptions{Password: s.Password})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { c.Close() })
	return c
}
