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
// which is self-signed and so also serves as the CA.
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

// The check runs before the broker starts, so this test opens no port.
func TestNoPortBeyondLoopbackAdmitsAnonymousClients(t *testing.T) {
	// The configurations below are written with these abbreviations.
	abbreviations := strings.NewReplacer(
		"; ", "\n",
		"PUBLIC", `listen: "0.0.0.0:-1"`,
		"LOOPBACK", `listen: "127.0.0.1:-1"`,
		"SYSTEM", `accounts { $SYS { users = [{user: admin, password: secret}] } }`,
		"USERS", `authorization { users = [{user: a, password: secret}] }`,
		"LOGIN", `authorization { user: b, password: secret }`,
		"CERT", certificateSettings(t),
	)
	// Each configuration maps to the name of the port that is refused, or to "" if none is.
	for config, port := range map[string]string{
		`PUBLIC`:         "client",
		`PUBLIC; SYSTEM`: "client",
		`PUBLIC; system_account: S; accounts { S { users = [{user: admin, password: secret}] } }`: "client",
		`PUBLIC; USERS; no_auth_user: a`:                     "client",
		`PUBLIC; authorization { user: a }`:                  "client",
		`PUBLIC; accounts { A { users = [{user: guest}] } }`: "client",
		`PUBLIC; authorization { users = [{user: a, password: secret, connection_types: [STANDARD]}] }; no_auth_user: a`: "client",
		`PUBLIC; tls { CERT }`: "client",
		`PUBLIC; tls { CERT, verify: true }; allow_non_tls: true`: "client",

		`SYSTEM; leafnodes { PUBLIC }`:                                      "leafnodes",
		`SYSTEM; tls { CERT, verify_and_map: true }; leafnodes { PUBLIC }`:  "leafnodes",
		`USERS; leafnodes { PUBLIC, authorization { user: b } }`:            "leafnodes",
		`USERS; cluster { PUBLIC }`:                                         "cluster",
		`USERS; cluster { PUBLIC, authorization { user: b } }`:              "cluster",
		`USERS; gateway { name: g, PUBLIC }`:                                "gateway",
		`SYSTEM; websocket { PUBLIC, no_tls: true }`:                        "websocket",
		`USERS; websocket { PUBLIC, no_tls: true, no_auth_user: a }`:        "websocket",
		`websocket { PUBLIC, no_tls: true, LOGIN }; leafnodes { LOOPBACK }`: "websocket",
		`websocket { PUBLIC, no_tls: true, LOGIN }; mqtt { LOOPBACK }`:      "websocket",
		`SYSTEM; mqtt { PUBLIC }`:                                           "mqtt",
		`USERS; mqtt { PUBLIC, no_auth_user: a }`:                           "mqtt",
		`USERS; http: "0.0.0.0:-1"`:                                         "monitoring",
		`PUBLIC; USERS; prof_port: 6060`:                                    "prof_port",

		`SYSTEM`:                                  "",
		`leafnodes { port: -1 }; http_port: -1`:   "",
		`PUBLIC; USERS`:                           "",
		`PUBLIC; LOGIN`:                           "",
		`PUBLIC; SYSTEM; USERS`:                   "",
		`PUBLIC; authorization { token: secret }`: "",
		`PUBLIC; accounts { A { jetstream: enabled, users = [{user: a, password: secret}] } }`:   "",
		`PUBLIC; SYSTEM; tls { CERT, verify: true }`:                                             "",
		`PUBLIC; tls { CERT, verify_and_map: true }; authorization { users = [{user: "CN=a"}] }`: "",
		`SYSTEM; leafnodes { PUBLIC, LOGIN }; cluster { PUBLIC, LOGIN }`:                         "",
		`cluster { PUBLIC, tls { CERT } }`:                                                       "",
		`websocket { PUBLIC, no_tls: true, LOGIN }`:                                              "",
		`USERS; websocket { PUBLIC, no_tls: true }; leafnodes { PUBLIC }; mqtt { PUBLIC }`:       "",
	} {
		options := Options{ConfigFile: writeFile(t, abbreviations.Replace(config))}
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
