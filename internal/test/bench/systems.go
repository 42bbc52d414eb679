package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

// place is where one server runs. broker is a spare port.
type place struct{ dir, port, broker string }

// system makes the command line of a master, or with a master that of a replica.
type system struct {
	name    string
	command func(self place, master *place) ([]string, error)
}

func ssdbjet(binary string) system {
	return system{"ssdbjet", func(self place, master *place) ([]string, error) {
		args := []string{binary, "serve", "--dir", self.dir, "--listen", "127.0.0.1:" + self.port, "--log-level", "warn"}
		if master == nil {
			return append(args, "--nats-listen", "127.0.0.1:"+self.broker), nil
		}
		return append(args, "--replica-of", "nats://127.0.0.1:"+master.broker+"/main"), nil
	}}
}

// ssdbSettings are those of SSDB's sample file, but it logs only errors.
const ssdbSettings = `work_dir = .
pidfile = ssdb.pid
server:
	ip: 127.0.0.1
	port: %s
replication:
	binlog: yes
	sync_speed: -1
%slogger:
	level: error
	output: log.txt
leveldb:
	cache_size: 500
	write_buffer_size: 64
	compaction_speed: 1000
	compression: yes
`

func ssdb(server string) system {
	return system{"SSDB", func(self place, master *place) ([]string, error) {
		follow := ""
		if master != nil {
			follow = "\tslaveof:\n\t\tid: master\n\t\ttype: sync\n\t\thost: 127.0.0.1\n\t\tport: " + master.port + "\n"
		}
		path := filepath.Join(self.dir, "ssdb.conf")
		return []string{server, path}, os.WriteFile(path, fmt.Appendf(nil, ssdbSettings, self.port, follow), 0o600)
	}}
}

func redis() system {
	return system{"Redis", func(self place, master *place) ([]string, error) {
		args := []string{
			"redis-server", "--bind", "127.0.0.1", "--port", self.port, "--dir", self.dir, "--loglevel", "warning", "--logfile", "log.txt",
			"--save", "", "--appendonly", "yes", "--repl-diskless-sync-delay", "0",
		}
		if master != nil {
			args = append(args, "--replicaof", "127.0.0.1", master.port)
		}
		return args, nil
	}}
}

// server is a running master or replica.
type server struct {
	place
	cmd *exec.Cmd
}

func (s system) start(ctx context.Context, under string, master *place) (*server, error) {
	dir, err := os.MkdirTemp(under, s.name)
	if err != nil {
		return nil, err
	}
	running := &server{place: place{dir: dir}}
	if err := freePorts(&running.port, &running.broker); err != nil {
		return nil, err
	}
	args, err := s.command(running.place, master)
	if err != nil {
		return nil, err
	}
	running.cmd = exec.CommandContext(ctx, args[0], args[1:]...)
	running.cmd.Stderr = os.Stderr
	return running, running.cmd.Start()
}

func freePorts(ports ...*string) error {
	for _, port := range ports {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer ln.Close()
		_, *port, _ = net.SplitHostPort(ln.Addr().String())
	}
	return nil
}

func (s *server) stop() {
	_ = s.cmd.Process.Kill() // it may have ended
	_ = s.cmd.Wait()         // it says that it was killed
	os.RemoveAll(s.dir)
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory returns the most memory that the process has had resident, in MB.
// Only Linux tells.
func (s *server) peakMemory() (float64, bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	match := highWater.FindSubmatch(status)
	if match == nil {
		return 0, false
	}
	kib, err := strconv.ParseFloat(string(match[1]), 64)
	return kib * 1024 / 1e6, err == nil
}
