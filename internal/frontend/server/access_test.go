// These tests cover who may use the server: passwords, allow and deny lists, the
// read-only mode, the key range and TLS. They also check that the slow log leaks no secret.

package server

import (
	"bytes"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

func TestAuth(t *testing.T) {
	ts := startServerWith(t, Options{Passwords: []string{"old", "new"}})
	big := strings.Repeat("v", 100_000)
	ts.dialNative().script(`
		ping       => noauth Authentication required.
		set k v    => noauth ...
		nosuch     => noauth ...
		jet status => noauth ...
		auth wrong => error invalid password
		dump       => noauth ...
		auth old   => ok 1
		get k      => not_found
		set k ` + big + ` => ok 1`)
	ts.dialRESP().script(`
		GET k             => -NOAUTH Authentication required.
		MULTI             => -NOAUTH ...
		HELLO 2           => -NOAUTH ...
		AUTH wrong        => -WRONGPASS ...
		AUTH admin new    => -WRONGPASS ...
		AUTH default new  => +OK
		STRLEN k          => :100000`)
	ts.dialRESP().script("HELLO 2 AUTH default old => [\"server\" ...\nEXISTS k => :1")

	unauthenticated := ts.dialNative()
	_, err := unauthenticated.Write([]byte("3\nset\n1\nk\n100000\n"))
	must(t, err)
	unauthenticated.expect("a large request before auth",
		"noauth Authentication required. Until then: protocol error: an argument of 100000 bytes...")
	unauthenticated.expectClosed()

	// The error must not repeat the password.
	_, err = protocol.Dial(t.Context(), ts.addr, protocol.DialOptions{Password: "wrong"})
	if err == nil || strings.Contains(err.Error(), "wrong") {
		t.Errorf("dialing with a wrong password: %v", err)
	}
}

func TestOnlyUnauthenticatedClientsTimeOut(t *testing.T) {
	ts := startServerWith(t, Options{Passwords: []string{"pw"}, StallTimeout: time.Second})
	authenticated := ts.dialNative()
	authenticated.script("auth pw => ok 1")
	ts.dialNative().expectClosed()
	authenticated.script("ping => ok")
}

func TestAllowAndDenyLists(t *testing.T) {
	ts := startServerWith(t, Options{Allow: []string{"127", "10.0.0.0/8"}})
	admin := ts.dialNative()
	admin.script(`
		list_allow_ip          => ok 10.0.0.0/8 127
		list_deny_ip           => ok all
		add_deny_ip localhost  => error "localhost" is not an IP address...
		add_deny_ip 127.0.0.1  => ok`)
	ts.dialNative().expectClosed()
	admin.script("del_deny_ip 127.0.0.1 => ok")
	ts.dialNative().script("ping => ok")
	admin.script("del_allow_ip 127 => ok")
	ts.dialNative().expectClosed()
	if got := ts.server.Stats().Refused; got != 2 {
		t.Errorf("counted %d refusals", got)
	}
	if _, err := New(ts.store, &ts.node, Options{Deny: []string{"300.1"}}); err == nil {
		t.Error("a rule that is not an address was accepted")
	}
}

func TestReadOnly(t *testing.T) {
	ts := startServerWith(t, Options{ReadOnly: true})
	ts.dialNative().script(`
		set a 1          => client_error Forbidden Command: set...
		slaveof id h 1   => client_error Forbidden...
		set_kv_range a b => client_error Forbidden...
		get a            => not_found`)
	ts.dialRESP().script(`
		FLUSHALL => -READONLY ...
		MULTI    => +OK
		DEL a    => -READONLY ...
		EXEC     => -EXECABORT ...`)
}

func TestKeyRangeSurvivesARestart(t *testing.T) {
	ts := startServer(t)
	ts.dialNative().script("set a 1 => ok 1\nset_kv_range a m => ok")
	ts.stop()
	ts.start(t)
	ts.dialNative().script(`
		get_kv_range     => ok a m
		get a            => out_of_range ...
		set n 1          => out_of_range ...
		set m 1          => ok 1
		hset z f v       => ok 1
		ignore_key_range => ok
		get a            => ok 1`)
	ts.dialRESP().script("GET z => -ERR the key is outside...")
}

func TestSlowLogOmitsPasswordsAndValues(t *testing.T) {
	var log bytes.Buffer
	ts := startServerWith(t, Options{
		Passwords: []string{"secret"},
		SlowLog:   time.Nanosecond,
		Logger:    slog.New(slog.NewTextHandler(&log, nil)),
	})
	client := ts.dialRESP()
	client.script(`
		AUTH secret       => +OK
		SET thekey secret => +OK
		SLOWLOG LEN       => :2`)
	entries := client.do("SLOWLOG", "GET")
	client.script("SLOWLOG RESET => +OK\nSLOWLOG LEN => :1")
	ts.stop()
	for _, text := range []string{entries, log.String()} {
		if !strings.Contains(text, "thekey") || strings.Contains(text, "secret") {
			t.Errorf("wrong entries: %s", text)
		}
	}
}

// enableTLS makes ts serve TLS, and returns the settings of a client that trusts it.
func enableTLS(t *testing.T, ts *testServer) *tls.Config {
	// This HTTPS server is started only to borrow its certificate.
	issuer := httptest.NewTLSServer(nil)
	t.Cleanup(issuer.Close)
	ts.wrapListener = func(ln net.Listener) net.Listener {
		return tls.NewListener(ln, &tls.Config{Certificates: issuer.TLS.Certificates})
	}
	return issuer.Client().Transport.(*http.Transport).TLSClientConfig
}

func TestTLS(t *testing.T) {
	ts := &testServer{Options: Options{Passwords: []string{"pw"}}}
	clientTLS := enableTLS(t, ts)
	ts.start(t)
	plain := ts.dialNative()
	plain.send(words("auth pw"))
	plain.expectClosed()

	client, err := protocol.Dial(t.Context(), ts.addr, protocol.DialOptions{Password: "pw", TLS: clientTLS})
	must(t, err)
	defer client.Close()

	// While a command such as catchup waits, the server reads ahead on the connection
	// and then interrupts that read. The TLS session must still work afterwards.
	steps := []struct{ request, status string }{{"catchup 1", "error"}, {"set k v", "ok"}}
	for _, step := range steps {
		reply, err := client.Do(t.Context(), words(step.request)...)
		if err != nil || reply.Status != step.status {
			t.Fatalf("%s: %v, %v", step.request, reply, err)
		}
	}
}
