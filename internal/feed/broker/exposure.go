package broker

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
)

// Exposed reports whether other machines can reach a listener on host. One that
// does not resolve is left for the listener to refuse.
func Exposed(host string) bool {
	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, "0"))
	return err == nil && !address.IP.IsLoopback()
}

// listener is one of a broker's ports.
type listener struct {
	name    string
	enabled bool
	host    *string
	// protected says that it admits nobody without a password or a certificate.
	protected bool
}

// listeners describes every port that a broker can have. loginRequired says that
// its general authorization, on which most ports fall back, keeps strangers out.
func listeners(o *server.Options, loginRequired bool) []listener {
	leaf := &o.LeafNode
	leafLogin := leafLoginRequired(leaf, loginRequired)
	mqtt := &o.MQTT
	mqttLogin := mqtt.NoAuthUser == "" && ownLoginRequired(mqtt.Username, mqtt.Password, mqtt.Token, loginRequired)
	ws := &o.Websocket
	wsLogin := ws.NoAuthUser == "" && ownLoginRequired(ws.Username, ws.Password, ws.Token, loginRequired)
	// The WebSocket port also takes leaf nodes and MQTT clients, by their own rules.
	wsProtected := wsLogin && (leaf.Port == 0 || leafLogin) && (mqtt.Port == 0 || mqttLogin)
	return []listener{
		{"leafnodes", leaf.Port != 0, &leaf.Host, leafLogin || leaf.TLSMap},
		// Routes and gateways with TLS always check each other's certificates.
		{"cluster", o.Cluster.Port != 0, &o.Cluster.Host, o.Cluster.Username != "" && o.Cluster.Password != "" || o.Cluster.TLSConfig != nil},
		{"gateway", o.Gateway.Port != 0, &o.Gateway.Host, o.Gateway.Username != "" && o.Gateway.Password != "" || o.Gateway.TLSConfig != nil},
		{"websocket", ws.Port != 0, &ws.Host, wsProtected},
		{"mqtt", mqtt.Port != 0, &mqtt.Host, mqttLogin},
		{"monitoring", o.HTTPPort != 0 || o.HTTPSPort != 0, &o.HTTPHost, false},
		{"prof_port", o.ProfPort != 0, &o.Host, false},
		{"client", true, &o.Host, loginRequired || requiresCertificate(o)},
	}
}

// ownLoginRequired judges a port whose own user or token, if it has one, takes
// the place of the general authorization.
func ownLoginRequired(user, password, token string, general bool) bool {
	switch {
	case token != "":
		return true
	case user != "":
		return password != ""
	}
	return general
}

func leafLoginRequired(leaf *server.LeafNodeOpts, general bool) bool {
	if len(leaf.Users) > 0 {
		return leaf.TLSMap || !slices.ContainsFunc(leaf.Users, lacksPassword)
	}
	return ownLoginRequired(leaf.Username, leaf.Password, leaf.Nkey, general)
}

func requiresCertificate(o *server.Options) bool {
	return o.TLSConfig != nil && o.TLSConfig.ClientAuth == tls.RequireAndVerifyClientCert && !o.AllowNonTLS
}

func lacksPassword(user *server.User) bool { return user.Password == "" }

// confine puts the listeners that name no host on loopback, where NATS would take
// every interface, and refuses those that let anyone in from elsewhere.
func confine(o *server.Options, insecure bool) error {
	for _, l := range listeners(o, false) {
		// In --nats-listen, no host means every interface.
		if l.enabled && l.host != &o.Host {
			*l.host = cmp.Or(*l.host, "127.0.0.1")
		}
	}
	if insecure || firstOpenPort(o, false) == "" {
		return nil
	}
	loginRequired, err := requiresLogin(o)
	if err != nil {
		return err
	}
	if port := firstOpenPort(o, loginRequired); port != "" {
		return fmt.Errorf("the embedded broker's %s port would be open to other machines without a password: "+
			"put it on 127.0.0.1, set its authorization in --nats-config, or accept that with --insecure "+
			"(every user needs a password, and no_auth_user or users in the system account alone let anyone in)", port)
	}
	return nil
}

// firstOpenPort names a port that other machines could use without a password.
// It returns "" if there is none.
func firstOpenPort(o *server.Options, loginRequired bool) string {
	for _, l := range listeners(o, loginRequired) {
		if l.enabled && !l.protected && Exposed(*l.host) {
			return l.name
		}
	}
	return ""
}
