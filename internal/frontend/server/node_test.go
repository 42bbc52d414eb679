// These tests cover the commands that the server passes to its node, or answers with
// information from it: WAIT, jet, dump, sync140 and INFO. They also cover the statistics.

package server

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

func TestWaitIsForThisConnectionsWrites(t *testing.T) {
	ts := new(testServer)
	// The hook returns the position that it was given as the number of replicas, so
	// WAIT's reply shows which write the server waited for.
	ts.node.wait = func(ctx context.Context, pos binlog.Position, replicas int) int {
		if replicas > 1 {
			<-ctx.Done()
		}
		return int(pos.Seq)
	}
	ts.start(t)
	client := ts.dialRESP()
	client.script(`
		WAIT 1 0     => :0
		MSET a 1 b 2 => +OK
		WAIT 1 0     => :2`)
	ts.dialNative().script("set c 1 => ok 1\nwait 1 0 => ok 3")
	client.script(`
		WAIT 2 5  => :2
		WAIT 1 -1 => -ERR timeout ...
		CATCHUP 5 => -ERR not caught up`)

	client.send(words("WAIT 2 0"))
	eventually(t, "it waits", func() bool { return ts.stalledConnCount() == 1 })
	ts.server.CloseClients()
	eventually(t, "the idle client is closed", func() bool { return ts.server.Stats().Connections == 1 })
	client.Close()
	eventually(t, "the hang-up ends the wait", func() bool { return ts.server.Stats().Connections == 0 })
}

func TestJetAdminCommand(t *testing.T) {
	ts := new(testServer)
	proceed := make(chan struct{})
	ts.node.admin = func(_ context.Context, args []string, emit func([]byte) error) ([]byte, error) {
		err := emit([]byte("half"))
		<-proceed
		switch args[0] {
		case "fail":
			return nil, errors.New("it broke")
		case "promote":
			ts.server.CloseClients()
		}
		return []byte(strings.Join(args, "+")), err
	}
	ts.start(t)
	client := ts.dialNative()
	other := ts.dialRESP()
	client.script("jet verify now => more half")
	client.send(words("ping")) // This arrives while the admin command is still running.
	close(proceed)
	client.expect("the result", "ok verify+now")
	client.expect("the request behind it", "ok")
	client.script("jet fail => more half")
	client.expect("the failure", "error it broke")
	other.script(`JET status => "status"`)

	client.script("slaveof id host 1 => error cannot follow id host 1\njet promote => more half")
	client.expect("the command that closes clients", "ok promote")
	client.expectClosed()
	other.expectClosed()
}

func TestStreamingCommandsGetTheConnection(t *testing.T) {
	ts := new(testServer)
	ts.node.stream = func(_ context.Context, conn net.Conn, args [][]byte) error {
		if string(args[0]) == "sync140" {
			return errors.New("no slaves")
		}
		_, err := conn.Write(protocol.AppendPacket(nil, bytes.Join(args, []byte("+"))))
		return err
	}
	ts.start(t)
	client := ts.dialNative()
	client.script(`
		set a 1           => ok 1
		DUMP a z -1       => dump+a+z+-1
		get a             => ok 1
		sync140 0 '' sync => error no slaves`)
	client.expectClosed()
	ts.dialRESP().script("DUMP k => -ERR dump answers only in SSDB's native protocol")
}

func TestInfo(t *testing.T) {
	ts := startServer(t)
	ts.node.info.Store(&servercmd.NodeInfo{
		Version:  "1.2",
		Role:     "replica",
		Feed:     "main",
		Leader:   "10.0.0.1:8888",
		MinSeq:   3,
		MaxSeq:   9,
		Capacity: 100,
		Sinks:    []servercmd.ReplicationStatus{{ID: "r2", Addr: "10.0.0.3:8888", Replica: true, State: "COPY", LastSeq: 7}},
		Following: []servercmd.ReplicationStatus{
			{ID: "main", Addr: "10.0.0.1:4222", State: "SYNC", LastSeq: 9, CopyCount: 5, SyncCount: 4},
		},
	})
	native := ts.dialNative()
	resp := ts.dialRESP()
	native.script(`
		multi_set a 1 z 1 => ok 2
		version           => ok 1.2
		compact           => ok
		dbsize            => ok ...`)

	// Each reply must contain all the strings that are listed for it.
	for reply, wants := range map[string][]string{
		native.do("info"): {
			"ok ssdb-server version 1.2 links ",
			"binlogs     capacity : 100\n    min_seq  : 3\n    max_seq  : 9",
			"replication client 10.0.0.3:8888\n    type     : sync\n    status   : COPY\n    last_seq : 7",
			"replication slaveof 10.0.0.1:4222\n    id         : main\n    type       : sync\n" +
				"    status     : SYNC\n    last_seq   : 9\n    copy_count : 5\n    sync_count : 4",
			`data_key_range     kv  : "a" - "z"`,
			"leveldb.stats                                Compactions\n" +
				"Level  Files Size(MB) Time(sec) Read(MB) Write(MB)\n",
			"--\n  0        0        0 ", "\n  1        1        0 ",
		},
		native.do("info", "cmd"): {"cmd.multi_set calls: 1\ttime_wait"},
		resp.do("INFO"): {
			`redis_version:7.0.0\r\n`, `\r\n\r\n# Clients`,
		},
		resp.do("INFO", "replication"): {
			`"# Replication\r\nrole:slave\r\nmaster_host:10.0.0.1\r\nmaster_port:8888\r\nmaster_link_status:up`,
		},
		resp.do("ROLE"): {
			`["slave" "10.0.0.1" :8888 "connected" :9]`,
		},
		resp.do("SENTINEL", "masters"): {
			`[["name" "main" "ip" "10.0.0.1" "port" "8888"`,
		},
		resp.do("SENTINEL", "replicas", "main"): {
			`"ip" "10.0.0.3" "port" "8888" "flags" "slave,s_down"`,
		},
		resp.do("SENTINEL", "get-master-addr-by-name", "other"): {
			"nil[]",
		},
	} {
		for _, want := range wants {
			if !strings.Contains(reply, want) {
				t.Errorf("no %q in %q", want, reply)
			}
		}
	}
}

func TestStats(t *testing.T) {
	ts := startServer(t)
	ts.dialNative().script(`
		set a x => ok 1
		incr a  => error ...
		incr b  => ok 1
		nosuch  => client_error ...`)
	ts.dialRESP().script("INCR b => :2\nINCR => -ERR ...")
	stats := ts.server.Stats()

	// Each command is written with a + for every call and a ! for every error.
	var got []string
	for _, c := range stats.Commands {
		got = append(got, c.Name+strings.Repeat("+", int(c.Calls))+strings.Repeat("!", int(c.Errors)))
	}
	if !slices.Equal(got, words("incr++++!! set+ unknown+!")) || stats.Connections != 2 || stats.Commands[0].Time <= 0 {
		t.Fatalf("got %v in %+v", got, stats)
	}
}
