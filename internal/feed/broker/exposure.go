package broker

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
)

// Anyone who can use the broker can read and write the feed. This file makes sure,
// before the server starts, that no port of it lets other machines in without a
// password or a certificate.

// Exposed reports whether other machines can reach a listener on host. It returns
// false for a host that does not resolve, on which listening fails anyway.
func Exposed(host string) bool {
	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, "0"))
	return err == nil && !address.IP.IsLoopback()
}

// defaultToLoopback puts each listener that names no host on the loopback interface.
// NATS would put it on every interface.
func defaultToLoopback(options *server.Options) {
	for _, l := range listeners(options, false) {
		// The client port's host is empty only if --nats-listen asked for every interface.
		if l.enabled && l.host != &options.Host {
			*l.host = cmp.Or(*l.host, loopbackHost)
		}
	}
}

// checkExposure refuses options with a port that other machines could use without a
// password or a certificate.
func checkExposure(options *server.Options) error {
	// requiresLogin starts a trial server, so it is called only if its answer matters.
	if firstOpenPort(options, false) == "" {
		return nil
	}
	loginRequired, err := requiresLogin(options)
	if err != nil {
		return err
	}
	if port := firstOpenPort(options, loginRequired); port != "" {
		return fmt.Errorf("the embedded broker's %s port would be open to other machines without a password: "+
			"put it on 127.0.0.1, set its authorization in --nats-config, or accept that with --insecure "+
			"(every user needs a password, and no_auth_user or users in the system account alone let anyone in)", port)
	}
	return nil
}

// firstOpenPort returns the name of a port that other machines could use without a
// password or a certificate, or "" if there is none.
func firstOpenPort(options *server.Options, loginRequired bool) string {
	for _, l := range listeners(options, loginRequired) {
		if l.enabled && !l.protected && Exposed(*l.host) {
			return l.name
		}
	}
	return ""
}

// listener describes one of the server's ports.
type listener struct {
	name    string
	enabled bool
	// host points at the port's host in the server's options.
	host *string
	// protected says that the port admits nobody without a password or a certificate.
	protected bool
}

// listeners describes every port that a server can have. loginRequired says that the
// server's top-level authorization refuses anonymous clients. Most ports use that
// authorization unless they have their own.
func listeners(options *server.Options, loginRequired bool) []listener {
	leaf := &options.LeafNode
	leafLogin := leafLoginRequired(leaf, loginRequired)

	mqtt := &options.MQTT
	mqttLogin := mqtt.NoAuthUser == "" && portLoginRequired(mqtt.Username, mqtt.Password, mqtt.Token, loginRequired)

	// The WebSocket port also accepts leaf nodes and MQTT clients, each by its own rules.
	ws := &options.Websocket
	wsLogin := ws.NoAuthUser == "" && portLoginRequired(ws.Username, ws.Password, ws.Token, loginRequired)
	wsProtected := wsLogin && (leaf.Port == 0 || leafLogin) && (mqtt.Port == 0 || mqttLogin)

	// With TLS, routes and gateways always verify each other's certificates.
	cluster := &options.Cluster
	clusterProtected := cluster.Username != "" && cluster.Password != "" || cluster.TLSConfig != nil
	gateway := &options.Gateway
	gatewayProtected := gateway.Username != "" && gateway.Password != "" || gateway.TLSConfig != nil

	monitoring := options.HTTPPort != 0 || options.HTTPSPort != 0
	return []listener{
		{name: "leafnodes", enabled: leaf.Port != 0, host: &leaf.Host, protected: leafLogin || leaf.TLSMap},
		{name: "cluster", enabled: cluster.Port != 0, host: &cluster.Host, protected: clusterProtected},
		{name: "gateway", enabled: gateway.Port != 0, host: &gateway.Host, protected: gatewayProtected},
		{name: "websocket", enabled: ws.Port != 0, host: &ws.Host, protected: wsProtected},
		{name: "mqtt", enabled: mqtt.Port != 0, host: &mqtt.Host, protected: mqttLogin},
		{name: "monitoring", enabled: monitoring, host: &options.HTTPHost, protected: false},
		{name: "prof_port", enabled: options.ProfPort != 0, host: &options.Host, protected: false},
		{name: "client", enabled: true, host: &options.Host, protected: loginRequired || requiresCertificate(options)},
	}
}

// portLoginRequired reports whether a port requires a secret. If the port has a user
// or a token of its own, that replaces the top-level authorization. Otherwise the
// answer is topLevel.
func portLoginRequired(user, password, token string, topLevel bool) bool {
	switch {
	case token != "":
		return true
	case user != "":
		return password != ""
	}
	return topLevel
}

// leafLoginRequired is portLoginRequired for the leaf node port, which can also have
// a list of users.
func leafLoginRequired(leaf *server.LeafNodeOpts, topLevel bool) bool {
	if len(leaf.Users) > 0 {
		return leaf.TLSMap || !slices.ContainsFunc(leaf.Users, lacksPassword)
	}
	return portLoginRequired(leaf.Username, leaf.Password, leaf.Nkey, topLevel)
}

// requiresCertificate reports whether the client port admits only clients with a
// valid TLS certificate.
func requiresCertificate(options *server.Options) bool {
	config := options.TLSConfig
	return config != nil && config.ClientAuth == tls.RequireAndVerifyClientCert && !options.AllowNonTLS
}

func lacksPassword(user *server.User) bool { return user.Password == "" }
