package servercmd

import (
	"net/netip"
	"strings"
	"testing"
)

func TestIPFilter(t *testing.T) {
	for _, test := range []struct {
		allow, deny, addr string
		want              bool
	}{
		{addr: "192.0.2.1", want: true},
		{deny: "all", addr: "192.0.2.1", want: false},
		{allow: "192.0", deny: "all", addr: "192.0.2.1", want: true},
		{allow: "192.0.", addr: "::ffff:192.0.2.1", want: true},
		{allow: "192.0", deny: "192.0.2.1", addr: "192.0.2.1", want: false},
		{allow: "192.0.2.1", addr: "192.0.2.10", want: false},
		{allow: "192.0.2", addr: "192.0.20.1", want: false},
		{allow: "192.0.2.1 all", addr: "192.0.2.9", want: true},
		{deny: "2001:db8::/32", addr: "2001:db8::1", want: false},
	} {
		filter, err := newIPFilter(strings.Fields(test.allow), strings.Fields(test.deny))
		if err != nil || filter.allows(netip.MustParseAddr(test.addr)) != test.want {
			t.Errorf("%+v: %v", test, err)
		}
	}
}
