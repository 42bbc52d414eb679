package broker

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// requiresLogin reports whether a broker's general authorization keeps out
// everyone who has no secret.
func requiresLogin(o *server.Options) (bool, error) {
	// With verify_and_map, a user without a password stands for a certificate.
	mapsCertificates := o.TLSMap || o.LeafNode.TLSMap || o.Websocket.TLSMap || o.MQTT.TLSMap
	// A trial cannot find these ways in. An anonymous user may be limited to one
	// kind of connection, and a user without a password has to be named.
	switch {
	case o.NoAuthUser != "", o.DefaultSentinel != "":
		return false, nil
	case o.Username != "" && o.Password == "":
		return false, nil
	case !mapsCertificates && slices.ContainsFunc(o.Users, lacksPassword):
		return false, nil
	case len(o.TrustedOperators) > 0:
		return true, nil // every client needs a JWT
	}
	return refusesAnonymous(o)
}

// refusesAnonymous starts a server with the users and accounts of o, and tries
// to connect without credentials. The file alone does not tell the outcome: NATS
// adds an anonymous user of its own to some configurations. The server has no
// port and no data, so nothing is open while the trial runs.
func refusesAnonymous(o *server.Options) (bool, error) {
	s, err := server.NewServer(authorizationOnly(o))
	if err != nil {
		return false, fmt.Errorf("cannot set up the embedded broker: %w: mend --nats-config", err)
	}
	s.Start()
	defer s.WaitForShutdown()
	defer s.Shutdown()

	answer, err := greetAnonymously(s)
	if err != nil {
		return false, fmt.Errorf("cannot tell whether the embedded broker asks for a password: %w: check --nats-config", err)
	}
	return strings.Contains(answer, "Authorization Violation"), nil
}

// greetAnonymously opens a session without credentials, and returns the server's
// verdict: a PONG or an error. It speaks the protocol itself, because the client
// library can block on an in-process connection that the server is closing.
func greetAnonymously(s *server.Server) (string, error) {
	conn, err := s.InProcessConn()
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return "", err
	}
	lines := bufio.NewReader(conn)
	if _, err := lines.ReadString('\n'); err != nil { // the server's INFO
		return "", err
	}
	if _, err := io.WriteString(conn, "CONNECT {}\r\nPING\r\n"); err != nil {
		return "", err
	}
	for {
		line, err := lines.ReadString('\n')
		if err != nil || strings.HasPrefix(line, "PONG") || strings.HasPrefix(line, "-ERR") {
			return line, err
		}
	}
}

// authorizationOnly returns a copy of o that neither listens, nor connects, nor
// stores anything. It also lacks the settings that would turn the trial's
// connection away from the client port, but not a stranger from another port.
func authorizationOnly(o *server.Options) *server.Options {
	trial := o.Clone()
	trial.DontListen = true
	trial.Cluster = server.ClusterOpts{}
	trial.Routes = nil
	trial.Gateway = server.GatewayOpts{}
	trial.LeafNode = server.LeafNodeOpts{}
	trial.Websocket = server.WebsocketOpts{}
	trial.MQTT = server.MQTTOpts{}
	trial.HTTPPort = 0
	trial.HTTPSPort = 0
	trial.ProfPort = 0

	trial.JetStream = false
	trial.JetStreamDomain = ""
	trial.PidFile = ""
	trial.PortsFileDir = ""

	trial.TLSConfig = nil
	trial.TLSMap = false
	trial.TLSHandshakeFirst = false
	trial.TLSPinnedCerts = nil
	trial.OCSPConfig = nil
	trial.OCSPCacheConfig = nil
	trial.ProxyProtocol = false
	trial.AuthTimeout = time.Minute.Seconds()

	// A server takes parts of its accounts for itself, so the trial gets its own.
	trial.Accounts = nil
	for _, account := range o.Accounts {
		trial.Accounts = append(trial.Accounts, server.NewAccount(account.Name))
	}
	// An authorization service has no way to reach this server.
	trial.AuthCallout = nil
	return trial
}
