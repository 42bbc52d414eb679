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

// This file finds out whether a NATS configuration lets anonymous clients in. The
// configuration alone does not always show that, because NATS adds an anonymous user
// of its own in some cases. So a trial server is started, and asked.

// trialTimeout limits the exchange with the trial server.
const trialTimeout = time.Minute

// requiresLogin reports whether the server's top-level authorization refuses every
// client that has no secret.
func requiresLogin(options *server.Options) (bool, error) {
	// With verify_and_map, a user without a password is the name in a certificate.
	mapsCertificates := options.TLSMap || options.LeafNode.TLSMap || options.Websocket.TLSMap || options.MQTT.TLSMap

	// The trial would miss the first three cases. An anonymous user may be limited to
	// another kind of connection than the trial's. A user without a password is
	// admitted only if the client names that user.
	switch {
	case options.NoAuthUser != "", options.DefaultSentinel != "":
		return false, nil
	case options.Username != "" && options.Password == "":
		return false, nil
	case !mapsCertificates && slices.ContainsFunc(options.Users, lacksPassword):
		return false, nil
	case len(options.TrustedOperators) > 0:
		return true, nil // Every client needs a JWT.
	}
	return trialRefusesAnonymous(options)
}

// trialRefusesAnonymous starts a server with the users and accounts of options, and
// reports whether it refuses a connection without credentials. That server has no
// port and no data, so the trial exposes nothing.
func trialRefusesAnonymous(options *server.Options) (bool, error) {
	trial, err := server.NewServer(trialOptions(options))
	if err != nil {
		return false, setupError(err)
	}
	trial.Start()
	defer trial.WaitForShutdown()
	defer trial.Shutdown()

	answer, err := connectAnonymously(trial)
	if err != nil {
		return false, fmt.Errorf("cannot tell whether the embedded broker asks for a password: %w: "+
			"check --nats-config", err)
	}
	return strings.Contains(answer, "Authorization Violation"), nil
}

// connectAnonymously connects without credentials, and returns the server's answer,
// which is a PONG or an error line. It speaks the protocol itself, because the client
// library can block on an in-process connection that the server is closing.
func connectAnonymously(trial *server.Server) (string, error) {
	conn, err := trial.InProcessConn()
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(trialTimeout)); err != nil {
		return "", err
	}

	lines := bufio.NewReader(conn)
	if _, err := lines.ReadString('\n'); err != nil { // The server's INFO.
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

// trialOptions returns a copy of options that keeps little but the authorization.
func trialOptions(options *server.Options) *server.Options {
	trial := options.Clone()

	// The trial server must not listen, and must not connect to other servers.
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

	// It must not write any file.
	trial.JetStream = false
	trial.JetStreamDomain = ""
	trial.PidFile = ""
	trial.PortsFileDir = ""

	// These settings would make the client port refuse the trial's connection, although
	// they would not keep an anonymous client off another port.
	trial.TLSConfig = nil
	trial.TLSMap = false
	trial.TLSHandshakeFirst = false
	trial.TLSPinnedCerts = nil
	trial.OCSPConfig = nil
	trial.OCSPCacheConfig = nil
	trial.ProxyProtocol = false
	trial.AuthTimeout = trialTimeout.Seconds()

	// A server takes ownership of parts of its accounts, and the real server still
	// needs them. So the trial gets new accounts with the same names.
	trial.Accounts = nil
	for _, account := range options.Accounts {
		trial.Accounts = append(trial.Accounts, server.NewAccount(account.Name))
	}
	// An external authorization service could not reach the trial server.
	trial.AuthCallout = nil
	return trial
}
