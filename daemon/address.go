package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
)

// identifyTimeout bounds each attempt to find out whether an address is this node's.
const identifyTimeout = 2 * time.Second

// clientAddress is the address of the node's client port. It says how others reach the port,
// and recognises other names for it, so that a sidecar is never made to follow itself.
type clientAddress struct {
	// listening is the HOST:PORT that the listener is bound to.
	listening string
	// configured is Config.Advertise.
	configured string
}

// advertised returns the HOST:PORT at which others reach the client port.
func (a clientAddress) advertised() string {
	address := a.listening
	host, port, _ := net.SplitHostPort(address)
	if net.ParseIP(host).IsUnspecified() {
		hostname, _ := os.Hostname() // Without a name, the address stays as it is.
		address = net.JoinHostPort(cmp.Or(hostname, host), port)
	}
	return cmp.Or(a.configured, address)
}

// matches reports whether a connection to HOST:PORT would end at this node's client port, as
// far as the address alone shows.
func (a clientAddress) matches(ctx context.Context, address string) bool {
	host, portText, _ := net.SplitHostPort(address) // ParseUpstream has accepted it.
	port, _ := strconv.Atoi(portText)
	own, err := net.ResolveTCPAddr("tcp", a.listening)
	if err != nil || port != own.Port {
		return false
	}

	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host) // A name that does not resolve is not ours.
	interfaces, _ := net.InterfaceAddrs()                   // Without them, loopback is still recognised.
	return slices.ContainsFunc(ips, func(ip net.IP) bool { return reaches(ip, own.IP, interfaces) })
}

// reaches reports whether a connection to ip arrives at a listener that is bound to the
// address listener, on a machine with the given interfaces.
func reaches(ip, listener net.IP, interfaces []net.Addr) bool {
	if !listener.IsUnspecified() {
		return ip.Equal(listener) || ip.IsUnspecified() && listener.IsLoopback()
	}
	return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(interfaces, func(addr net.Addr) bool {
		network, ok := addr.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}

// answersAt asks the server at ssdb for its status, and reports whether it is this node, whose
// id is self. That detects a proxy or a forwarded port, which matches cannot. A real SSDB does
// not know the command, and replies with an error.
func (a clientAddress) answersAt(ctx context.Context, ssdb sidecar.Upstream, self binlog.NodeID) bool {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	client, err := protocol.Dial(ctx, ssdb.Addr, protocol.DialOptions{Password: ssdb.Password})
	if err != nil {
		return false
	}
	defer client.Close()

	reply, err := client.Do(ctx, "jet", "status")
	if err != nil || len(reply.Values) != 1 {
		return false
	}
	var theirs Status
	if err := json.Unmarshal([]byte(reply.Values[0]), &theirs); err != nil {
		return false
	}
	return theirs.Node == self && theirs.Address == a.advertised()
}
