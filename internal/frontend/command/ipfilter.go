package command

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// An ipList is one of the allow and deny lists.
type ipList struct {
	all   bool
	rules map[string]netip.Prefix // by the text that they were given as
}

func (l *ipList) names(addr netip.Addr) bool {
	for _, p := range l.rules {
		if p.Contains(addr) {
			return true
		}
	}
	return false
}

// An ipFilter decides as SSDB's does: a named address is denied, or else
// allowed; the rest get in unless "all" is denied or something is allowed.
type ipFilter struct {
	mu          sync.Mutex
	allow, deny ipList
}

func newIPFilter(allow, deny []string) (*ipFilter, error) {
	f := &ipFilter{
		allow: ipList{all: true, rules: map[string]netip.Prefix{}},
		deny:  ipList{rules: map[string]netip.Prefix{}},
	}
	for _, rule := range allow {
		if err := f.add(&f.allow, rule); err != nil {
			return nil, fmt.Errorf("allow: %w", err)
		}
	}
	for _, rule := range deny {
		if err := f.add(&f.deny, rule); err != nil {
			return nil, fmt.Errorf("deny: %w", err)
		}
	}
	return f, nil
}

func isAll(rule string) bool { return strings.EqualFold(rule, "all") || rule == "*" }

// parseIPRule reads an address, a CIDR block, or the first octets of an IPv4 address.
func parseIPRule(rule string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(rule); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	block := rule
	if octets := strings.Split(strings.TrimSuffix(rule, "."), "."); len(octets) < 4 && !strings.Contains(rule, "/") {
		block = fmt.Sprintf("%s%s/%d", strings.Join(octets, "."), strings.Repeat(".0", 4-len(octets)), 8*len(octets))
	}
	p, err := netip.ParsePrefix(block)
	if err != nil {
		return p, fmt.Errorf("%q is not an IP address, a prefix such as 192.168, a CIDR block or \"all\"", rule)
	}
	return p, nil
}

func (f *ipFilter) add(l *ipList, rule string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if isAll(rule) {
		l.all = true
		return nil
	}
	p, err := parseIPRule(rule)
	if err != nil {
		return err
	}
	l.rules[rule] = p
	if l == &f.allow {
		l.all = false
	}
	return nil
}

func (f *ipFilter) remove(l *ipList, rule string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	l.all = l.all && !isAll(rule)
	delete(l.rules, rule)
}

// list begins with "all" on the list that decides for an address that neither names.
func (f *ipFilter) list(l *ipList) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	rules := slices.Sorted(maps.Keys(l.rules))
	if (l == &f.allow) == f.open() {
		return append([]string{"all"}, rules...)
	}
	return rules
}

func (f *ipFilter) open() bool { return f.allow.all && !f.deny.all }

func (f *ipFilter) admits(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.deny.names(addr) && (f.allow.names(addr) || f.open())
}
