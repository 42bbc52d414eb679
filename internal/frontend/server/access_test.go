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
	r := (&rig{Options: Options{Passwords: []string{"old", "new"}}}).start(t)
	big := strings.Repeat("v", 100_000)
	r.native().script(`
		ping       => noauth Authentication required.
		set k v    => noauth ...
		nosuch     => noauth ...
		jet status => noauth ...
		auth wrong => error invalid password
		dump       => noauth ...
		auth old   => ok 1
		get k      => not_found
		set k ` + big + ` => ok 1`)
	r.resp().script(`
		GET k             => -NOAUTH Authentication required.
		MULTI             => -NOAUTH ...
		HELLO 2           => -NOAUTH ...
		AUTH wrong        => -WRONGPASS ...
		AUTH admin new    => -WRONGPASS ...
		AUTH default new  => +OK
		STRLEN k          => :100000`)
	r.resp().script("HELLO 2 AUTH default old => [\"server\" ...\nEXISTS k => :1")

	stranger := r.native()
	_, err := stranger.Write([]byte("3\nset\n1\nk\n100000\n"))
	must(t, err)
	stranger.expect("a large request before auth", "noauth Authentication required. Until then: protocol error: an argument of 100000 bytes...")
	stranger.expectClosed()

	if _, err := protocol.Dial(t.Context(), r.addr, protocol.DialOptions{Password: "wrong"}); err == nil || strings.Contains(err.Error(), "wrong") {
		t.Errorf("dialing with a wrong password: %v", err)
	}
}

func TestOnlyStrangersTimeOut(t *testing.T) {
	r := (&rig{Options: Options{Passwords: []string{"pw"}, StallTimeout: time.Second}}).start(t)
	known := r.native()
	known.script("auth pw => ok 1")
	r.native().expectClosed()
	known.script("ping => ok")
}

func TestAllowAndDenyLists(t *testing.T) {
	r := (&rig{Options: Options{Allow: []string{"127", "10.0.0.0/8"}}}).start(t)
	admin := r.native()
	admin.script(`
		list_allow_ip          => ok 10.0.0.0/8 127
		list_deny_ip           => ok all
		add_deny_ip localhost  => error "localhost" is not an IP address...
		add_deny_ip 127.0.0.1  => ok`)
	r.native().expectClosed()
	admin.script("del_deny_ip 127.0.0.1 => ok")
	r.native().script("ping => ok")
	admin.script("del_allow_ip 127 => ok")
	r.native().expectClosed()
	if got := r.server.Stats().Refused; got != 2 {
		t.Errorf("counted %d refusals", got)
	}
	if _, err := New(r.store, &r.node, Options{Deny: []string{"300.1"}}); err == nil {
		t.Error("took a rule that is no address")
	}
}

func TestReadOnly(t *testing.T) {
	r := (&rig{Options: Options{ReadOnly: true}}).start(t)
	r.native().script(`
		set a 1          => client_error Forbidden Command: set...
		slaveof id h 1   => client_error Forbidden...
		set_kv_range a b => client_error Forbidden...
		get a            => not_found`)
	r.resp().script("FLUSHALL => -READONLY ...\nMULTI => +OK\nDEL a => -READONLY ...\nEXEC => -EXECABORT ...")
}

func TestKeyRangeLasts(t *testing.T) {
	r := start(t)
	r.native().script("set a 1 => ok 1\nset_kv_range a m => ok")
	r.stop()
	r.start(t).native().script(`
		get_kv_range     => ok a m
		get a            => out_of_range ...
		set n 1          => out_of_range ...
		set m 1          => ok 1
		hset z f v       => ok 1
		ignore_key_range => ok
		get a            => ok 1`)
	r.resp().script("GET z => -ERR the key is outside...")
}

func TestSlowLogKeepsSecrets(t *testing.T) {
	var log bytes.Buffer
	r := (&rig{Options: Options{Passwords: []string{"secret"}, SlowLog: time.Nanosecond, Logger: slog.New(slog.NewTextHandler(&log, nil))}}).start(t)
	p := r.resp()
	p.script("AUTH secret => +OK\nSET thekey secret => +OK\nSLOWLOG LEN => :2")
	entries := p.do("SLOWLOG", "GET")
	p.script("SLOWLOG RESET => +OK\nSLOWLOG LEN => :1")
	r.stop()
	for _, text := range []string{entries, log.String()} {
		if !strings.Contains(text, "thekey") || strings.Contains(text, "secret") {
			t.Errorf("wrong entries: %s", text)
		}
	}
}

// withTLS makes r serve TLS, and returns the settings of a client that trusts it.
func withTLS(t *testing.T, r *rig) *tls.Config {
	issuer := httptest.NewTLSServer(nil)
	t.Cleanup(issuer.Close)
	r.wrap = func(ln net.Listener) net.Listener {
		return tls.NewListener(ln, &tls.Config{Certificates: issuer.TLS.Certificates})
	}
	return issuer.Client().Transport.(*http.Transport).TLSClientConfig
}

func TestTLS(t *testing.T) {
	r := &rig{Options: Options{Passwords: []string{"pw"}}}
	trust := withTLS(t, r)
	r.start(t)
	plain := r.native()
	plain.send(words("auth pw"))
	plain.expectClosed()

	c, err := protocol.Dial(t.Context(), r.addr, protocol.DialOptions{Password: "pw", TLS: trust})
	must(t, err)
	defer c.Close()
	// A wait interrupts a read of the connection, which TLS has to survive.
	for _, step := range [][2]string{{"catchup 1", "error"}, {"set k v", "ok"}} {
		if reply, err := c.Do(t.Context(), words(step[0])...); err != nil || reply.Status != step[1] {
			t.Fatalf("%s: %v, %v", step[0], reply, err)
		}
	}
}
