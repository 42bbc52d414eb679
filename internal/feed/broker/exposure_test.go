package broker

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// writeFile returns the path of a new file that holds text.
func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// certificateSettings returns the part of a tls block that names a certificate,
// which is its own authority.
func certificateSettings(t *testing.T) string {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	cert := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
	key := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
	return fmt.Sprintf("cert_file: %q, key_file: %q, ca_file: %q", cert, key, cert)
}

// The check comes before the broker is started, so nothing here listens.
func TestNoPortBeyondLoopbackAdmitsStrangers(t *testing.T) {
	blocks := strings.NewReplacer(
		"; ", "\n",
		"WIDE", `listen: "0.0.0.0:-1"`,
		"NARROW", `listen: "127.0.0.1:-1"`,
		"SYSTEM", `accounts { $SYS { users = [{user: admin, password: secret}] } }`,
		"USERS", `authorization { users = [{user: a, password: secret}] }`,
		"LOGIN", `authorization { user: b, password: secret }`,
		"CERT", certificateSettings(t),
	)
	// Each configuration has the name of the port that is refused, if any.
	for config, port := range map[string]string{
		`WIDE`:         "client",
		`WIDE; SYSTEM`: "client",
		`WIDE; system_account: S; accounts { S { users = [{user: admin, password: secret}] } }`: "client",
		`WIDE; USERS; no_auth_user: a`:                     "client",
		`WIDE; authorization { user: a }`:                  "client",
		`WIDE; accounts { A { users = [{user: guest}] } }`: "client",
		`WIDE; authorization { users = [{user: a, password: secret, connection_types: [STANDARD]}] }; no_auth_user: a`: "client",
		`WIDE; tls { CERT }`: "client",
		`WIDE; tls { CERT, verify: true }; allow_non_tls: true`: "client",

		`SYSTEM; leafnodes { WIDE }`:                                     "leafnodes",
		`SYSTEM; tls { CERT, verify_and_map: true }; leafnodes { WIDE }`: "leafnodes",
		`USERS; leafnodes { WIDE, authorization { user: b } }`:           "leafnodes",
		`USERS; cluster { WIDE }`:                                        "cluster",
		`USERS; cluster { WIDE, authorization { user: b } }`:             "cluster",
		`USERS; gateway { name: g, WIDE }`:                               "gateway",
		`SYSTEM; websocket { WIDE, no_tls: true }`:                       "websocket",
		`USERS; websocket { WIDE, no_tls: true, no_auth_user: a }`:       "websocket",
		`websocket { WIDE, no_tls: true, LOGIN }; leafnodes { NARROW }`:  "websocket",
		`websocket { WIDE, no_tls: true, LOGIN }; mqtt { NARROW }`:       "websocket",
		`SYSTEM; mqtt { WIDE }`:                                          "mqtt",
		`USERS; mqtt { WIDE, no_auth_user: a }`:                          "mqtt",
		`USERS; http: "0.0.0.0:-1"`:                                      "monitoring",
		`WIDE; USERS; prof_port: 6060`:                                   "prof_port",

		`SYSTEM`:                                "",
		`leafnodes { port: -1 }; http_port: -1`: "",
		`WIDE; USERS`:                           "",
		`WIDE; LOGIN`:                           "",
		`WIDE; SYSTEM; USERS`:                   "",
		`WIDE; authorization { token: secret }`: "",
		`WIDE; accounts { A { jetstream: enabled, users = [{user: a, password: secret}] } }`:   "",
		`WIDE; SYSTEM; tls { CERT, verify: true }`:                                             "",
		`WIDE; tls { CERT, verify_and_map: true }; authorization { users = [{user: "CN=a"}] }`: "",
		`SYSTEM; leafnodes { WIDE, LOGIN }; cluster { WIDE, LOGIN }`:                           "",
		`cluster { WIDE, tls { CERT } }`:                                                       "",
		`websocket { WIDE, no_tls: true, LOGIN }`:                                              "",
		`USERS; websocket { WIDE, no_tls: true }; leafnodes { WIDE }; mqtt { WIDE }`:           "",
	} {
		options := Options{ConfigFile: writeFile(t, blocks.Replace(config))}
		_, err := options.serverOptions()
		if port == "" && err != nil {
			t.Errorf("%s is refused: %v", config, err)
		}
		if port != "" && (err == nil || !strings.Contains(err.Error(), port+" port")) {
			t.Errorf("%s gives %v; want the %s port refused", config, err, port)
		}
		options.Insecure = true
		if _, err := options.serverOptions(); err != nil {
			t.Errorf("%s is refused in spite of --insecure: %v", config, err)
		}
	}
}
