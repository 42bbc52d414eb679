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
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

func TestWaitIsForThisConnectionsWrites(t *testing.T) {
	r := new(rig)
	r.node.wait = func(ctx context.Context, pos binlog.Position, replicas int) int {
		if replicas > 1 {
			<-ctx.Done()
		}
		return int(pos.Seq)
	}
	p := r.start(t).resp()
	p.script("WAIT 1 0 => :0\nMSET a 1 b 2 => +OK\nWAIT 1 0 => :2")
	r.native().script("set c 1 => ok 1\nwait 1 0 => ok 3")
	p.script("WAIT 2 5 => :2\nWAIT 1 -1 => -ERR timeout ...\nCATCHUP 5 => -ERR not caught up")

	p.send(words("WAIT 2 0"))
	eventually(t, "it waits", func() bool { return r.stalled() == 1 })
	r.server.CloseClients()
	eventually(t, "the idle client is closed", func() bool { return r.server.Stats().Connections == 1 })
	p.Close()
	eventually(t, "the hang-up ends the wait", func() bool { return r.server.Stats().Connections == 0 })
}

func TestJet(t *testing.T) {
	r := new(rig)
	proceed := make(chan struct{})
	r.node.admin = func(_ context.Context, args []string, emit func([]byte) error) ([]byte, error) {
		err := emit([]byte("half"))
		<-proceed
		switch args[0] {
		case "fail":
			return nil, errors.New("it broke")
		case "promote":
			r.server.CloseClients()
		}
		return []byte(strings.Join(args, "+")), err
	}
	p := r.start(t).native()
	other := r.resp()
	p.script("jet verify now => more half")
	p.send(words("ping")) // arrives during the wait
	close(proceed)
	p.expect("the result", "ok verify+now")
	p.expect("the request behind it", "ok")
	p.script("jet fail => more half")
	p.expect("the failure", "error it broke")
	other.script(`JET status => "status"`)

	p.script("slaveof id host 1 => error cannot follow id host 1\njet promote => more half")
	p.expect("the command that closes clients", "ok promote")
	p.expectClosed()
	other.expectClosed()
}

func TestStream(t *testing.T) {
	r := new(rig)
	r.node.stream = func(_ context.Context, conn net.Conn, args [][]byte) error {
		if string(args[0]) == "sync140" {
			return errors.New("no slaves")
		}
		_, err := conn.Write(protocol.AppendPacket(nil, bytes.Join(args, []byte("+"))))
		return err
	}
	p := r.start(t).native()
	p.script("set a 1 => ok 1\nDUMP a z -1 => dump+a+z+-1\nget a => ok 1\nsync140 0 '' sync => error no slaves")
	p.expectClosed()
	r.resp().script("DUMP k => -ERR dump answers only in SSDB's native protocol")
}

func TestInfo(t *testing.T) {
	r := start(t)
	r.node.info.Store(&command.Info{
		Version: "1.2", Role: "replica", Feed: "main", Leader: "10.0.0.1:8888", MinSeq: 3, MaxSeq: 9, Capacity: 100,
		Sinks:     []command.Link{{ID: "r2", Addr: "10.0.0.3:8888", Replica: true, State: "COPY", LastSeq: 7}},
		Following: []command.Link{{ID: "main", Addr: "10.0.0.1:4222", State: "SYNC", LastSeq: 9, CopyCount: 5, SyncCount: 4}},
	})
	native := r.native()
	resp := r.resp()
	native.script("multi_set a 1 z 1 => ok 2\nversion => ok 1.2\ncompact => ok\ndbsize => ok ...")
	for reply, wants := range map[string][]string{
		native.do("info"): {
			"ok ssdb-server version 1.2 links ",
			"binlogs     capacity : 100\n    min_seq  : 3\n    max_seq  : 9",
			"replication client 10.0.0.3:8888\n    type     : sync\n    status   : COPY\n    last_seq : 7",
			"replication slaveof 10.0.0.1:4222\n    id         : main\n    type       : sync\n    status     : SYNC\n    last_seq   : 9\n    copy_count : 5\n    sync_count : 4",
			`data_key_range     kv  : "a" - "z"`,
			"leveldb.stats                                Compactions\nLevel  Files Size(MB) Time(sec) Read(MB) Write(MB)\n",
			"--\n  0        0        0 ", "\n  1        1        0 ",
		},
		native.do("info", "cmd"):                                {"cmd.multi_set calls: 1\ttime_wait"},
		resp.do("INFO"):                                         {`redis_version:7.0.0\r\n`, `\r\n\r\n# Clients`},
		resp.do("INFO", "replication"):                          {`"# Replication\r\nrole:slave\r\nmaster_host:10.0.0.1\r\nmaster_port:8888\r\nmaster_link_status:up`},
		resp.do("ROLE"):                                         {`["slave" "10.0.0.1" :8888 "connected" :9]`},
		resp.do("SENTINEL", "masters"):                          {`[["name" "main" "ip" "10.0.0.1" "port" "8888"`},
		resp.do("SENTINEL", "replicas", "main"):                 {`"ip" "10.0.0.3" "port" "8888" "flags" "slave,s_down"`},
		resp.do("SENTINEL", "get-master-addr-by-name", "other"): {"nil[]"},
	} {
		for _, want := range wants {
			if !strings.Contains(reply, want) {
				t.Errorf("no %q in %q", want, reply)
			}
		}
	}
}

func TestStats(t *testing.T) {
	r := start(t)
	r.native().script("set a x => ok 1\nincr a => error ...\nincr b => ok 1\nnosuch => client_error ...")
	r.resp().script("INCR b => :2\nINCR => -ERR ...")
	stats := r.server.Stats()
	var got []string
	for _, c := range stats.Commands {
		got = append(got, c.Name+strings.Repeat("+", int(c.Calls))+strings.Repeat("!", int(c.Errors)))
	}
	if !slices.Equal(got, words("incr++++!! set+ unknown+!")) || stats.Connections != 2 || stats.Commands[0].Time <= 0 {
		t.Fatalf("got %v in %+v", got, stats)
	}
}
