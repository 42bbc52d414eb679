package e2e

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check the errors for a bad command line or a bad request, and the commands that inspect a
// node.

func TestBadStartsGetOneLineThatSaysWhatToDo(t *testing.T) {
	t.Parallel()
	running := startNode(t)
	future := filepath.Dir(writeFile(t, "FORMAT", "ssdbjet 99\n"))
	for _, c := range []struct {
		says string
		args []string
	}{
		{"choose another address with --listen", []string{"--listen", running.addr}},
		{"choose another address with --http", []string{"--http", running.addr}},
		{"choose another with --nats-listen", []string{"--nats-listen", running.natsAddr}},
		{"in use by another ssdbjet", []string{"--dir", running.dir}},
		{"use the release that wrote it", []string{"--dir", future}},
		{"choose another --dir", []string{"--dir", writeFile(t, "file", "")}},
		{"begins with nats://", []string{"--replica-of", "http://127.0.0.1:1/main"}},
		{"begins with nats://", []string{"--replica-of", "127.0.0.1:1/main"}},
		{"names no feed", []string{"--replica-of", "nats://user:s3cret@127.0.0.1:1"}},
		{"no HOST:PORT", []string{"--replica-of", "nats://user:s3cret@127.0.0.1:port/main"}},
		{"needs a whole URL", []string{"--replica-of", "main"}},
		{"letters, digits", []string{"--feed", "a.b"}},
		{"its own feed", []string{"--replica-of", "main", "--feed", "main"}},
		{"such as 64MiB", []string{"--retention", "much"}},
		{"at least 1MiB", []string{"--retention", "4"}},
		{"local, fsync or stream", []string{"--ack", "all"}},
		{"only one of", []string{"--replica-of", running.feed, "--failover"}},
		{"ssdbjet serve --help", []string{"--no-such-flag"}},
		{"takes only flags", []string{"stray"}},
	} {
		args := append([]string{"serve"}, c.args...)
		for _, flag := range []string{"--listen", "--nats-listen"} {
			if !slices.Contains(args, flag) {
				args = append(args, flag, testkit.FreeAddr(t))
			}
		}
		if line := mustFail(t, c.says, args...); strings.Contains(line, "s3cret") {
			t.Errorf("a password shows in %q", line)
		}
	}

	if entries, _ := os.ReadDir(future); len(entries) != 1 {
		t.Errorf("a folder in an unknown format was touched: %v", entries)
	}
	mustFail(t, "no command", "serf")
	mustFail(t, "check --addr", "status", "--addr", testkit.FreeAddr(t))
	mustFail(t, "check --addr", "status", "--addr", running.natsAddr)
	mustFail(t, "follows nothing", "resync", "--addr", running.addr)
	mustFail(t, "no feed at", "binlog", "nats://"+running.natsAddr+"/typo")
	mustFail(t, "cannot reach NATS", "binlog", "nats://"+testkit.FreeAddr(t)+"/main")
	mistyped := startNode(t, "--replica-of", "nats://"+running.natsAddr+"/typo")
	mistyped.awaitFollowing(sink.Disconnected, "check the feed's name")
}

// This test checks what an operator sees of a master and a replica: the status as JSON and as text, the
// output of `ssdbjet binlog`, and /healthz.
func TestStatusHealthAndBinlog(t *testing.T) {
	t.Parallel()
	web := testkit.FreeAddr(t)
	master := startNode(t)
	master.do("setx", "k\n\x1b[2J", "v", "1000")
	master.do("qpush", "q", strings.Repeat("x", 100))
	replica := newNode(t, "--replica-of", master.feed)
	replica.env = []string{"SSDBJET_HTTP=" + web}
	replica.start()
	replica.awaitSync(master)

	// Users' programs rely on these JSON names, so the test spells them out and does not use
	// daemon.Status.
	_, overHTTP := httpGet(t, "http://"+web+"/status")
	for _, text := range []string{overHTTP, mustRun(t, "status", "--json", "--addr", replica.addr)} {
		var s struct {
			Role      string
			Position  map[string]json.RawMessage
			Following []map[string]json.RawMessage
			Sinks     []json.RawMessage
		}

		const quotedEpochLen = 18
		err := json.Unmarshal([]byte(text), &s)
		rightPosition := string(s.Position["seq"]) == "2" && len(s.Position["epoch"]) == quotedEpochLen
		if err != nil || s.Role != "replica" || !rightPosition || s.Sinks == nil {
			t.Fatalf("the status is %s: %v", text, err)
		}

		for name, want := range map[string]string{
			"feed":              `"` + master.feed + `"`,
			"state":             `"SYNC"`,
			"reason":            `""`,
			"lag_changes":       "0",
			"lag_seconds":       "0",
			"out_of_sync_count": "0",
		} {
			if got := string(s.Following[0][name]); got != want {
				t.Errorf("%s is %s, want %s", name, got, want)
			}
		}
	}

	testkit.Eventually(t, func() string {
		text := mustRun(t, "status", "--addr", master.addr)
		return testkit.Unless(strings.Contains(text, replica.addr+" (replica)  SYNC  lag 0"),
			"the master's status is\n%s", text)
	})

	dump := mustRun(t, "binlog", "main", "--nats", "nats://"+master.natsAddr, "--width", "3")
	for _, want := range []string{
		`1 set kv "k\n\x1b[2J" = "v" expires 20`,
		`2 qpush_back queue "q" `,
		`= "xxx"... (100 bytes)`,
	} {
		if !strings.Contains(dump, want) {
			t.Errorf("binlog printed no %q:\n%s", want, dump)
		}
	}

	for path, want := range map[string]int{
		"/healthz":              200,
		"/healthz?role=replica": 200,
		"/healthz?role=master":  503,
		"/healthz?role=x":       400,
	} {
		if status, _ := httpGet(t, "http://"+web+path); status != want {
			t.Errorf("%s answered %d, want %d", path, status, want)
		}
	}

	master.kill()
	replica.awaitFollowing(sink.Disconnected, "")
	status, body := httpGet(t, "http://"+web+"/healthz")
	if status != http.StatusServiceUnavailable || !strings.Contains(body, "DISCONNECTED") {
		t.Errorf("without a master /healthz answered %d %s", status, body)
	}
}

func TestABadRequestCostsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	otherClient := master.client()
	for _, request := range []string{
		"99999999999\n",
		"*1\r\n$99999999999\r\n",
		"*99999999999\r\n",
		"3\ngetX\n\n",
		"POST / HTTP/1.1\r\nHost: x\r\n\r\nset k v\r\n",
	} {
		conn, err := net.Dial("tcp", master.addr)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(conn, request); err != nil {
			t.Fatal(err)
		}
		_, _ = io.ReadAll(conn) // This returns when the node closes the connection.
		conn.Close()
		if got := testkit.MustDo(t, otherClient, "exists", "k"); got[0] != "0" {
			t.Errorf("%q was run", request)
		}
	}
}
