package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check the refusal of unprotected ports, TLS, NATS permissions, and that no password is
// printed.

// selfSigned writes a certificate for 127.0.0.1 that is its own authority, and returns the paths of the
// certificate and its key.
func selfSigned(t *testing.T) (cert, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		NotAfter:              time.Now().Add(time.Hour),
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}

	template.Subject.CommonName = "test"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}

	encoded, _ := x509.MarshalPKCS8PrivateKey(private)
	file := func(kind string, der []byte) string {
		return writeFile(t, "x.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return file("CERTIFICATE", signed), file("PRIVATE KEY", encoded)
}

// A node refuses to start with a port that other hosts could use without a password, unless it is given
// --insecure.
func TestOpenPortsAreRefused(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{
		{"--listen", "0.0.0.0:0"},
		{"--listen", ":0"},
		{"--http", ":0", "--auth", "x"},
		{"--nats-listen", ":0", "--auth", "x"},
		{"--nats-config", writeFile(t, "c", `leafnodes { listen: "0.0.0.0:-1" }`)},
		{
			"--nats-listen", "0.0.0.0:0",
			"--nats-config", writeFile(t, "c", "authorization { users = [{user: a, password: b}] }\nno_auth_user: a"),
		},
	} {
		for _, flag := range []string{"--listen", "--nats-listen"} {
			if !slices.Contains(args, flag) {
				args = append(args, flag, "127.0.0.1:0")
			}
		}
		mustFail(t, "--insecure", append([]string{"serve"}, args...)...)
	}
}

// The node demands a client certificate, and picks up a renewed certificate of its own without a restart.
func TestTLSOnTheClientPort(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	other, otherKey := selfSigned(t)
	n := startNode(t, "--tls-cert", cert, "--tls-key", key, "--tls-ca", other)
	status := []string{"status", "--addr", n.addr}
	mustRun(t, append(status, "--tls-ca", cert, "--tls-cert", other, "--tls-key", otherKey)...)
	mustFail(t, "--tls", status...)
	mustFail(t, "certificate", append(status, "--tls")...)
	mustFail(t, "--tls", append(status, "--tls-ca", cert)...)
	mustFail(t, "PEM", "serve", "--listen", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", otherKey)

	renewed, renewedKey := selfSigned(t)
	if os.Rename(renewed, cert) != nil || os.Rename(renewedKey, key) != nil {
		t.Fatal("cannot renew the certificate")
	}
	testkit.Eventually(t, func() string {
		_, stderr, _ := run(t, append(status, "--tls-ca", cert, "--tls-cert", other, "--tls-key", otherKey)...)
		return stderr
	})
}

// The broker's configuration is taken from the manual. Its read-only user must be able to follow the feed
// but not to publish, and the password must not appear in any output.
func TestAReadOnlyConsumerOverTLSAndNoSecretShows(t *testing.T) {
	t.Parallel()
	const hidden = "hunter2"
	manual, err := os.ReadFile("../../../docs/reference/security.md")
	if err != nil {
		t.Fatal(err)
	}

	_, config, _ := strings.Cut(string(manual), "```hcl\n")
	config, _, _ = strings.Cut(config, "```")
	cert, key := selfSigned(t)
	config = strings.Replace(config, "users = [{", "users = [{user: operator, password: other}, {", 1)
	config = strings.NewReplacer("server.pem", cert, "server.key", key, "PASSWORD", hidden).Replace(config)
	password := writeFile(t, "password", "\ufeff"+hidden+"\r\n")
	web := testkit.FreeAddr(t)
	master := startNode(t, "--nats-config", writeFile(t, "nats.conf", config), "--auth", hidden, "--slowlog", "1ns",
		"--log-level", "debug")
	master.do("set", "copied", "1")
	feed := func(login, option string) string {
		return "tls://" + login + "@" + master.natsAddr + "/main?ca=" + cert + option
	}

	replica := startNode(t, "--replica-of", feed("reader", "&password-file="+password), "--http", web,
		"--http-auth-file", password, "--log-level", "debug")
	replica.awaitSync(master)
	master.do("set", "synced", "1")
	replica.mustEqual(master)
	replica.mustVerify("", 0)

	// The nats command sets allow_direct by default. Readers then use another API, which the permissions
	// must cover too.
	operator := openJetStreamAsOperator(t, "tls://operator:other@"+master.natsAddr, nats.RootCAs(cert))
	changeStream(t, operator, func(c *jetstream.StreamConfig) { c.AllowDirect = true })
	shown := mustRun(t, "tail", feed("reader:"+hidden, ""), "--until-synced")
	if log := master.log.String(); strings.Contains(log, "Violation") {
		t.Errorf("the documented permissions are not enough:\n%s", log)
	}

	mustNotPublishAsReader(t, master.natsAddr, hidden, cert)

	// Add to shown every other output in which the password could appear.
	foreign := startNode(t, "--replica-of", feed("nobody:"+hidden, ""), "--log-level", "debug")
	foreign.awaitFollowing(sink.Disconnected, "credentials")
	for url, want := range map[string]int{
		web + "/status":                         401,
		web + "/healthz":                        200,
		"any:wrong@" + web + "/":                401,
		"any:" + hidden + "@" + web + "/status": 200,
	} {
		response, err := http.Get("http://" + url)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("GET %s gave %d", url, response.StatusCode)
		}
		shown += string(body)
	}

	for _, n := range []*node{master, replica, foreign} {
		shown += n.do("jet", "status") + n.do("info") + n.log.String()
	}
	url := "nats://user:" + hidden + "@127.0.0.1:1"
	for _, args := range [][]string{
		{url},
		{"serve", "--listen", "127.0.0.1:0", "--nats-listen", url},
		{"serve", "--replica-of", url},
		{"serve", "--upstream", url},
	} {
		shown += mustFail(t, "", args...)
	}

	for _, command := range []string{"serve", "status", "sink"} {
		help := exec.Command(binary, command, "--help")
		for _, flag := range []string{"AUTH", "HTTP_AUTH", "NATS", "FEED", "MIRROR", "REPLICA_OF", "UPSTREAM", "TO"} {
			help.Env = append(help.Env, "SSDBJET_"+flag+"="+url)
		}
		text, err := help.CombinedOutput()
		shown += string(text)
		if err != nil {
			t.Errorf("%s --help: %v", command, err)
		}
	}

	if at := strings.Index(shown, hidden); at >= 0 {
		t.Errorf("a secret shows: %s", shown[max(0, at-200):at+len(hidden)])
	}
}

// mustNotPublishAsReader fails the test unless the broker forbids the user "reader" to write to the feed,
// to send its control messages, and to purge its stream.
func mustNotPublishAsReader(t *testing.T, natsAddr, password, cert string) {
	t.Helper()
	denied := make(chan error, 16)
	nc, err := nats.Connect("tls://"+natsAddr, nats.UserInfo("reader", password), nats.RootCAs(cert),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { denied <- err }))
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()

	for _, subject := range []string{
		"ssdbjet._.main.log",
		"ssdbjet._.main.yield",
		"ssdbjet._.main.beat",
		"$JS.API.STREAM.PURGE.SSDBJET_main",
	} {
		_ = nc.Publish(subject, nil) // The refusal arrives at the error handler.
		select {
		case err := <-denied:
			if !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), subject) {
				t.Errorf("publishing to %s gave %v", subject, err)
			}
		case <-time.After(testkit.WaitTimeout):
			t.Fatalf("the reader may publish to %s", subject)
		}
	}
}
