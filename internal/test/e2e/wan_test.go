package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests replicate between sites: over NATS leaf nodes, with TLS and credentials, and through a
// relay.

// siteCertificate writes a self-signed certificate for both ends of a loopback
// connection, and its key.
func siteCertificate(t testing.TB) (cert, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	if err != nil {
		t.Fatal(err)
	}

	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	signed, err := x509.CreateCertificate(cryptorand.Reader, template, template, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}

	encoded, _ := x509.MarshalECPrivateKey(private) // This cannot fail for a standard curve.
	return writeFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))),
		writeFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})))
}

// leafConfigs returns the configurations of two brokers, in the JetStream domains east and west. West
// dials east as a leaf node, with TLS and a password, through the returned network proxy.
func leafConfigs(t testing.TB, roundTrip time.Duration) (east, west string, wan *testkit.NetworkProxy) {
	cert, key := siteCertificate(t)
	tls := fmt.Sprintf("cert_file: %q, key_file: %q, ca_file: %[1]q", cert, key)
	port := testkit.FreeAddr(t)
	wan = testkit.StartNetworkProxy(t, port, roundTrip)
	east = fmt.Sprintf(`server_name: east
jetstream { domain: east }
leafnodes {
  listen: %q, no_advertise: true
  tls { %s, verify: true, timeout: 30 }
  authorization { user: west, password: leafsecret, timeout: 30 }
}`, port, tls)

	west = fmt.Sprintf(`server_name: west
jetstream { domain: west }
leafnodes { remotes: [{ url: "tls://west:leafsecret@%s", tls { %s, timeout: 30 } }] }`, wan.Addr, tls)
	return east, west, wan
}

// startSites starts two masters that mirror each other's feed "main" over a leaf node connection. logins
// is appended to both brokers' configurations.
func startSites(t testing.TB, roundTrip time.Duration, logins string) (east, west *node, wan *testkit.NetworkProxy) {
	eastConfig, westConfig, wan := leafConfigs(t, roundTrip)
	east = startNode(t, "--nats-config", writeFile(t, "east.conf", eastConfig+logins), "--mirror", "main?domain=west")
	west = startNode(t, "--nats-config", writeFile(t, "west.conf", westConfig+logins), "--mirror", "main?domain=east")
	mustConverge(east, west)
	return east, west, wan
}

func TestSitesMirrorOverALeafNodeConnectionThatIsCut(t *testing.T) {
	t.Parallel()
	east, west, wan := startSites(t, 20*time.Millisecond, "\nauthorization { user: site, password: sitesecret }")
	replica := startNode(t, "--replica-of", "nats://site:sitesecret@"+west.natsAddr+"/main?domain=east")
	write := func() {
		for _, n := range []*node{east, west} {
			n.do("incr", "n", "1")
			n.do("qpush", "q", n.addr)
			n.do("set", "k", n.addr)
		}
	}

	write()
	replica.awaitFollowing(sink.Sync, "")
	wan.Cut()
	write()
	for _, n := range []*node{east, west, replica} {
		n.awaitFollowing(sink.Disconnected, "the leaf node connection to it is down")
	}

	write()
	wan.Restore()
	for _, s := range mustConverge(east, west) {
		if !s.Healthy || s.Following[0].OutOfSyncCount != 0 {
			t.Errorf("the cut connection caused a gap or left the node unhealthy: %+v", s)
		}
	}
	replica.mustEqual(east)
	replica.want("6", "get", "n")
	replica.want("6", "qsize", "q")

	events := mustRun(t, "tail", "nats://site:sitesecret@"+west.natsAddr+"/main?domain=east", "--until-synced")
	if !strings.Contains(events, `"value":"6"`) {
		t.Errorf("tail over the link printed %s", events)
	}

	for _, n := range []*node{east, west, replica} {
		if strings.Contains(n.log.String()+n.do("jet", "status"), "secret") {
			t.Errorf("%s shows a password", n.addr)
		}
	}
}

func TestAMirrorFollowsARemoteBrokerWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	cert, key := siteCertificate(t)
	config := writeFile(t, "nats.conf", fmt.Sprintf(
		"tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 30 }\n"+
			"authorization { user: peer, password: peersecret, timeout: 30 }", cert, key))
	a := newNode(t, "--nats-config", config)
	b := newNode(t, "--nats-config", config)
	url := func(n *node, password string) string {
		return fmt.Sprintf("tls://peer:%s@%s/main?ca=%s&cert=%[3]s&key=%s", password, n.natsAddr, cert, key)
	}

	a.args = append(a.args, "--mirror", url(b, "peersecret"))
	b.args = append(b.args, "--mirror", url(a, "wrongsecret"))
	a.start()
	b.start()
	a.do("incr", "n", "1")
	b.do("incr", "n", "2")
	a.awaitReply("3", "get", "n")
	b.awaitFollowing(sink.Disconnected, "credentials")
	b.want("2", "get", "n")

	b.stop()
	b.args[len(b.args)-1] = url(a, "peersecret")
	b.start()
	mustConverge(a, b)
	if strings.Contains(a.log.String()+b.log.String(), "secret") {
		t.Error("a log shows a password")
	}
}

func TestMirrorsLogInWithACredentialsFile(t *testing.T) {
	t.Parallel()
	check := func(text string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return text
	}

	identity := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(kind)
		check("", err)
		return pair, check(pair.PublicKey())
	}

	operator, operatorID := identity(nkeys.PrefixByteOperator)
	account, accountID := identity(nkeys.PrefixByteAccount)
	_, systemID := identity(nkeys.PrefixByteAccount)
	user, userID := identity(nkeys.PrefixByteUser)
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.DiskStorage = jwt.NoLimit
	claims.Limits.MemoryStorage = jwt.NoLimit
	operatorJWT := check(jwt.NewOperatorClaims(operatorID).Encode(operator))
	systemJWT := check(jwt.NewAccountClaims(systemID).Encode(operator))
	accountJWT := check(claims.Encode(operator))
	const config = "operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }"
	broker := startNATS(t, fmt.Sprintf(config, operatorJWT, systemID, systemJWT, accountID, accountJWT))
	seed, _ := user.Seed() // A newly created pair always has a seed.
	creds, err := jwt.FormatUserConfig(check(jwt.NewUserClaims(userID).Encode(account)), seed)
	url := broker.url + "?creds=" + writeFile(t, "user.creds", check(string(creds), err))

	a := startNode(t, "--nats", url, "--feed", "a", "--mirror", "b")
	b := startNode(t, "--nats", url, "--feed", "b", "--mirror", "a")
	a.do("incr", "n", "1")
	b.do("incr", "n", "2")
	mustConverge(a, b)
	a.want("3", "get", "n")
}

// Two replicas follow a relay on the far side of a WAN. The data must cross it once, not once for each.
func TestARelayBehindAMirrorCrossesTheWANOnce(t *testing.T) {
	t.Parallel()
	m := startMesh(t, 2)
	a := m.nodes[0]
	b := m.nodes[1]
	wan := testkit.StartNetworkProxy(t, a.natsAddr, 0)
	const rows, size = 1000, 1000
	rng := rand.New(rand.NewPCG(7, 7))
	setRandomValues(t, b.client(), rng, rows/2, size, numberedKeys("copied"))
	mustConverge(a, b)

	relay := startNode(t, "--replica-of", "nats://"+wan.Addr+"/main", "--feed", "main")
	replicas := []*node{startNode(t, "--replica-of", relay.feed), startNode(t, "--replica-of", relay.feed)}
	for _, n := range replicas {
		n.awaitSync(a)
	}

	setRandomValues(t, b.client(), rng, rows/2, size, numberedKeys("followed"))
	a.do("incr", "n", "1")
	b.do("incr", "n", "2")
	b.do("del", "copied0000001")
	mustConverge(a, b)

	for _, n := range append(replicas, relay) {
		n.mustEqual(a)
	}
	if bytes := wan.Bytes(); bytes < rows*size || bytes > 3*rows*size/2 {
		t.Errorf("%d bytes crossed the link for %d of data", bytes, rows*size)
	}
}
