package broker

import (
	"cmp"
	"fmt"
	"net"

	"github.com/nats-io/nats-server/v2/server"
)

// Exposed reports whether other machines can reach a listener on host. One that
// does not resolve is left for the listener to refuse.
func Exposed(host string) bool {
	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, "0"))
	return err == nil && !address.IP.IsLoopback()
}

// door is one of a broker's listeners.
type door struct {
	name   string
	open   bool
	host   *string
	locked bool
}

func doors(o *server.Options) []door {
	logins := o.NoAuthUser == "" && (o.Authorization != "" || o.Username != "" || len(o.Users)+len(o.Nkeys)+len(o.TrustedOperators) > 0)
	leaf, ws, mqtt := &o.LeafNode, &o.Websocket, &o.MQTT
	return []door{
		{"leafnodes", leaf.Port != 0, &leaf.Host, logins || leaf.Username != "" || leaf.Nkey != "" || len(leaf.Users) > 0 || leaf.TLSMap},
		// Routes and gateways with TLS always check each other's certificates.
		{"cluster", o.Cluster.Port != 0, &o.Cluster.Host, o.Cluster.Username != "" || o.Cluster.TLSConfig != nil},
		{"gateway", o.Gateway.Port != 0, &o.Gateway.Host, o.Gateway.Username != "" || o.Gateway.TLSConfig != nil},
		{"websocket", ws.Port != 0, &ws.Host, ws.NoAuthUser == "" && (logins || ws.Username != "" || ws.Token != "")},
		{"mqtt", mqtt.Port != 0, &mqtt.Host, mqtt.NoAuthUser == "" && (logins || mqtt.Username != "" || mqtt.Token != "")},
		{"monitoring", o.HTTPPort != 0 || o.HTTPSPort != 0, &o.HTTPHost, false},
		{"prof_port", o.ProfPort != 0, &o.Host, false},
		{"client", true, &o.Host, logins || o.TLSVerify},
	}
}

// confine puts the listeners that name no host on loopback, where NATS would take
// every interface, and refuses those that let anyone in from elsewhere.
func confine(o *server.Options, insecure bool) error {
	for _, d := range doors(o) {
		if !d.open {
			continue
		}
		if d.host != &o.Host { // in --nats-listen, no host means every interface
			*d.host = cmp.Or(*d.host, "127.0.0.1")
		}
		if !insecure && !d.locked && Exposed(*d.host) {
			return fmt.Errorf("the embedded broker's %s port would be open to other machines without a password: put it on 127.0.0.1, set its authorization in --nats-config, or accept that with --insecure", d.name)
		}
	}
	return nil
}
