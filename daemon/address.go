package daemon

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
)

// identifyTime bounds each attempt to learn whose address an upstream is.
const identifyTime = 2 * time.Second

// listensAt reports whether a connection to HOST:PORT would end at this node's
// client port, as far as the address alone shows.
func (n *Node) listensAt(ctx context.Context, address string) bool {
	host, portText, _ := net.SplitHostPort(address) // ParseUpstream has passed it
	port, _ := strconv.Atoi(portText)
	own, err := net.ResolveTCPAddr("tcp", n.Addr())
	if err != nil || port != own.Port {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTime)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host) // a name that does not resolve is not ours
	interfaces, _ := net.InterfaceAddrs()                   // without them, loopback is still known
	return slices.ContainsFunc(ips, func(ip net.IP) bool { return reaches(ip, own.IP, interfaces) })
}

// reaches reports whether ip leads to a listener on a machine with these interfaces.
func reaches(ip, listener net.IP, interfaces []net.Addr) bool {
	if !listener.IsUnspecified() {
		return ip.Equal(listener) || ip.IsUnspecified() && listener.IsLoopback()
	}
	return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(interfaces, func(addr net.Addr) bool {
		network, ok := addr.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}

// answersAt reports whether the server at an upstream says that it is this node,
// as it does behind a proxy or a forwarded port. A real SSDB knows no such command.
func (n *Node) answersAt(ctx context.Context, upstream sidecar.Upstream) bool {
	ctx, cancel := context.WithTimeout(ctx, identifyTime)
	defer cancel()
	client, err := protocol.Dial(ctx, upstream.Addr, protocol.DialOptions{Password: upstream.Password})
	if err != nil {
		return false
	}
	defer client.Close()
	reply, err := client.Do(ctx, "jet", "status")
	var theirs Status
	if err != nil || len(reply.Values) != 1 || json.Unmarshal([]byte(reply.Values[0]), &theirs) != nil {
		return false
	}
	return theirs.Node == n.store.State().Node && theirs.Address == n.advertised()
}
