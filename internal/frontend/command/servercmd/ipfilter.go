package servercmd

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// An ipFilter decides which addresses may connect, in the way that SSDB does:
//
//  1. An address that matches a rule of the deny list is refused.
//  2. Otherwise, one that matches a rule of the allow list is accepted.
//  3. Any other is accepted only if the allow list has "all" and the deny list does
//     not. The allow list starts with "all", and loses it when a rule is added.
//
// Its methods may be called concurrently.
type ipFilter struct {
	mu          sync.Mutex
	allow, deny ipRules
}

// ipRules is the content of the allow list or of the deny list.
type ipRules struct {
	all bool
	// prefixes has the other rules, by the text in which they were given.
	prefixes map[string]netip.Prefix
}

func (r *ipRules) match(addr netip.Addr) bool {
	for _, prefix := range r.prefixes {
		if prefix.Contains(addr) {
			return true
		}
	}
	return false
}

// An ipList names one of the filter's two lists.
type ipList bool

const (
	allowList ipList = true
	denyList  ipList = false
)

func newIPFilter(allow, deny []string) (*ipFilter, error) {
	f := &ipFilter{
		allow: ipRules{all: true, prefixes: map[string]netip.Prefix{}},
		deny:  ipRules{prefixes: map[string]netip.Prefix{}},
	}
	for _, rule := range allow {
		if err := f.add(allowList, rule); err != nil {
			return nil, fmt.Errorf("allow: %w", err)
		}
	}
	for _, rule := range deny {
		if err := f.add(denyList, rule); err != nil {
			return nil, fmt.Errorf("deny: %w", err)
		}
	}
	return f, nil
}

func (f *ipFilter) rulesOf(list ipList) *ipRules {
	if list == allowList {
		return &f.allow
	}
	return &f.deny
}

// allowsByDefault reports whether an address that matches no rule may connect.
func (f *ipFilter) allowsByDefault() bool { return f.allow.all && !f.deny.all }

func (f *ipFilter) allows(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.deny.match(addr) && (f.allow.match(addr) || f.allowsByDefault())
}

func (f *ipFilter) add(list ipList, rule string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	rules := f.rulesOf(list)
	if isAllRule(rule) {
		rules.all = true
		return nil
	}

	prefix, err := parseIPRule(rule)
	if err != nil {
		return err
	}
	rules.prefixes[rule] = prefix
	if list == allowList {
		rules.all = false
	}
	return nil
}

func (f *ipFilter) remove(list ipList, rule string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	rules := f.rulesOf(list)
	if isAllRule(rule) {
		rules.all = false
	}
	delete(rules.prefixes, rule)
}

// describe returns a list's rules. It puts "all" at the start of the one list that
// decides for an address that matches no rule.
func (f *ipFilter) describe(list ipList) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	defaultList := denyList
	if f.allowsByDefault() {
		defaultList = allowList
	}

	rules := slices.Sorted(maps.Keys(f.rulesOf(list).prefixes))
	if list == defaultList {
		return append([]string{"all"}, rules...)
	}
	return rules
}

func isAllRule(rule string) bool { return strings.EqualFold(rule, "all") || rule == "*" }

// parseIPRule parses an address, a CIDR block, or the first octets of an IPv4 address.
func parseIPRule(rule string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(rule); err == nil {
		addr = addr.Unmap()
		return addr.Prefix(addr.BitLen())
	}

	// For example, "192.168" becomes "192.168.0.0/16".
	block := rule
	octets := strings.Split(strings.TrimSuffix(rule, "."), ".")
	if len(octets) < net.IPv4len && !strings.Contains(rule, "/") {
		zeros := strings.Repeat(".0", net.IPv4len-len(octets))
		block = fmt.Sprintf("%s%s/%d", strings.Join(octets, "."), zeros, 8*len(octets))
	}

	prefix, err := netip.ParsePrefix(block)
	if err != nil {
		return prefix, fmt.Errorf("%q is not an IP address, a prefix such as 192.168, a CIDR block or \"all\"", rule)
	}
	return prefix, nil
}
