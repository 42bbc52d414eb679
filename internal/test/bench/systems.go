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

// This file says how each system is configured, and starts and stops its processes.

// location is the folder and the ports of one server.
type location struct {
	dir  string
	port string
	// brokerPort is for the embedded broker of an ssdbjet master. Others leave it unused.
	brokerPort string
}

// system is one of the databases that are compared.
type system struct {
	name string
	// commandLine returns the command that runs a server at self. The server is a
	// replica of master, or is itself a master if master is nil.
	commandLine func(self location, master *location) ([]string, error)
}

func ssdbjetSystem(binary string) system {
	commandLine := func(self location, master *location) ([]string, error) {
		args := []string{binary, "serve", "--dir", self.dir, "--listen", "127.0.0.1:" + self.port, "--log-level", "warn"}
		if master == nil {
			return append(args, "--nats-listen", "127.0.0.1:"+self.brokerPort), nil
		}
		return append(args, "--replica-of", "nats://127.0.0.1:"+master.brokerPort+"/main"), nil
	}
	return system{name: "ssdbjet", commandLine: commandLine}
}

// ssdbConfig has the settings of SSDB's sample file, except that it logs only errors.
// Its arguments are the port and, for a replica, the slaveof section.
const ssdbConfig = `work_dir = .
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

func ssdbSystem(binary string) system {
	commandLine := func(self location, master *location) ([]string, error) {
		slaveOf := ""
		if master != nil {
			slaveOf = "\tslaveof:\n\t\tid: master\n\t\ttype: sync\n\t\thost: 127.0.0.1\n\t\tport: " + master.port + "\n"
		}
		configPath := filepath.Join(self.dir, "ssdb.conf")
		err := os.WriteFile(configPath, fmt.Appendf(nil, ssdbConfig, self.port, slaveOf), 0o600)
		return []string{binary, configPath}, err
	}
	return system{name: "SSDB", commandLine: commandLine}
}

func redisSystem() system {
	commandLine := func(self location, master *location) ([]string, error) {
		args := []string{
			"redis-server",
			"--bind", "127.0.0.1",
			"--port", self.port,
			"--dir", self.dir,
			"--loglevel", "warning",
			"--logfile", "log.txt",
			"--save", "",
			"--appendonly", "yes",
			// By default Redis waits five seconds for more replicas before it copies.
			"--repl-diskless-sync-delay", "0",
		}
		if master != nil {
			args = append(args, "--replicaof", "127.0.0.1", master.port)
		}
		return args, nil
	}
	return system{name: "Redis", commandLine: commandLine}
}

// server is a running master or replica.
type server struct {
	location
	cmd *exec.Cmd
}

// start starts a server in a new folder below parentDir. It is a replica of master,
// or a master if that is nil.
func (s system) start(ctx context.Context, parentDir string, master *location) (*server, error) {
	dir, err := os.MkdirTemp(parentDir, s.name)
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(2)
	if err != nil {
		return nil, err
	}
	self := location{dir: dir, port: ports[0], brokerPort: ports[1]}

	args, err := s.commandLine(self, master)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &server{location: self, cmd: cmd}, nil
}

// freePorts returns loopback ports on which nothing listens.
func freePorts(count int) ([]string, error) {
	ports := make([]string, count)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		// Each listener stays open until the end, so that no port is chosen twice.
		defer listener.Close()
		_, ports[i], _ = net.SplitHostPort(listener.Addr().String())
	}
	return ports, nil
}

// stop kills the server and removes its data.
func (s *server) stop() {
	_ = s.cmd.Process.Kill() // This fails if the process has exited already.
	_ = s.cmd.Wait()         // This reports that the process was killed.
	os.RemoveAll(s.dir)
}

var peakResidentLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory returns the process's peak resident memory in MB. It reads /proc, so
// ok is false on any system other than Linux.
func (s *server) peakMemory() (megabytes float64, ok bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	match := peakResidentLine.FindSubmatch(status)
	if match == nil {
		return 0, false
	}
	kib, err := strconv.ParseFloat(string(match[1]), 64)
	return kib * 1024 / 1e6, err == nil
}
