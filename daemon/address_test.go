package daemon

import (
	"net"
	"testing"
)

func TestWhichAddressesReachAListener(t *testing.T) {
	interfaces := []net.Addr{&net.IPNet{IP: net.ParseIP("192.0.2.1"), Mask: net.CIDRMask(24, 32)}}
	for _, c := range []struct {
		ip, listener string
		want         bool
	}{
		{"192.0.2.1", "::", true},
		{"192.0.2.2", "::", false},
		{"127.0.0.2", "0.0.0.0", true},
		{"0.0.0.0", "127.0.0.1", true},
		{"127.0.0.2", "127.0.0.1", false},
		{"192.0.2.1", "127.0.0.1", false},
		{"127.0.0.1", "192.0.2.1", false},
	} {
		if got := reaches(net.ParseIP(c.ip), net.ParseIP(c.listener), interfaces); got != c.want {
			t.Errorf("%s to a listener on %s: got %v", c.ip, c.listener, got)
		}
	}
}
