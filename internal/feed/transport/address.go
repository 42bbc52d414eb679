package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

// Address is the parsed URL of a feed or a broker:
//
//	nats://[credentials@]HOST:PORT[,HOST:PORT]/NAME[?options]
//
// A URL may hold a password, so no error in this file repeats the text that it was
// given.
type Address struct {
	// Name is the feed's name. It is empty in the address of a broker.
	Name string
	// Domain is the JetStream domain that holds the stream. It is needed only if the
	// stream is on the other side of a leaf node connection.
	Domain string

	scheme string
	user   *url.Userinfo
	hosts  []string
	query  url.Values
}

// urlSyntax is the short form of a URL that errors show.
const urlSyntax = "nats://HOST:PORT/NAME"

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9_.:%-]+$`)
	optionNames = []string{"domain", "password-file", "token-file", "creds", "ca", "cert", "key"}
)

// CheckName returns an error unless name is valid as a feed's name.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("a feed's name is 1 to 64 letters, digits, _ or -")
	}
	return nil
}

func checkDomain(domain string) error {
	if !namePattern.MatchString(domain) {
		return errors.New("a JetStream domain is 1 to 64 letters, digits, _ or -")
	}
	return nil
}

// ParseAddress parses the URL of a feed.
func ParseAddress(text string) (Address, error) {
	address, err := ParseBrokerAddress(text)
	if err != nil {
		return address, err
	}
	if address.Name == "" {
		return address, fmt.Errorf("%s names no feed: add its name, as in %s/main", address, address)
	}
	return address, CheckName(address.Name)
}

// ParseBrokerAddress is like ParseAddress, but it neither requires nor checks the name.
func ParseBrokerAddress(text string) (Address, error) {
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok || scheme != "nats" && scheme != "tls" {
		return Address{}, errors.New("a NATS URL begins with nats:// or tls://, as in " + urlSyntax)
	}
	rest, query, _ := strings.Cut(rest, "?")
	// In a list of servers, the scheme may be repeated before each one.
	rest = strings.ReplaceAll(rest, ","+scheme+"://", ",")
	servers, path, _ := strings.Cut(rest, "/")

	address := Address{scheme: scheme, Name: strings.TrimSuffix(path, "/")}
	for server := range strings.SplitSeq(servers, ",") {
		if err := address.addServer(server); err != nil {
			return Address{}, err
		}
	}

	var err error
	address.query, err = parseOptions(query)
	if err != nil {
		return Address{}, err
	}
	address.Domain = address.query.Get("domain")
	if address.Domain == "" {
		return address, nil
	}
	return address, checkDomain(address.Domain)
}

// addServer parses one [credentials@]HOST[:PORT]. All servers share one set of
// credentials, which is the last that the URL gives.
func (a *Address) addServer(server string) error {
	parsed, err := url.Parse(a.scheme + "://" + server)
	if err != nil || !hostPattern.MatchString(parsed.Hostname()) {
		return errors.New("the NATS URL has no HOST:PORT that can be read: write it as " + urlSyntax +
			", and percent-encode any / ? , or @ in a password")
	}
	port := cmp.Or(parsed.Port(), strconv.Itoa(nats.DefaultPort))
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("the NATS URL's port is above 65535")
	}

	a.hosts = append(a.hosts, net.JoinHostPort(parsed.Hostname(), port))
	if parsed.User != nil {
		a.user = parsed.User
	}
	return nil
}

func parseOptions(query string) (url.Values, error) {
	options, err := url.ParseQuery(query)
	if err != nil {
		return nil, errors.New("the NATS URL's options cannot be read: write them as ?name=value&name=value")
	}
	for name := range options {
		if !slices.Contains(optionNames, name) {
			return nil, fmt.Errorf("the NATS URL has an unknown option: use %s", strings.Join(optionNames, ", "))
		}
	}
	return options, nil
}

// IsURL reports whether a feed is given as a URL, and not as a bare name.
func IsURL(feed string) bool { return strings.ContainsAny(feed, ":/") }

// ResolveAddress returns the address of a feed as a user gave it. feed is either a
// complete URL, or NAME[?domain=D] for a feed on the broker whose URL is broker.
func ResolveAddress(feed, broker string) (Address, error) {
	if IsURL(feed) {
		return ParseAddress(feed)
	}
	address, err := ParseBrokerAddress(broker)
	if err == nil && address.Name != "" {
		err = errors.New("a broker's URL has no path: give the feed's name by itself")
	}

	name, domain, hasDomain := strings.Cut(feed, "?domain=")
	address.Name = name
	if hasDomain && err == nil {
		address.Domain = domain
		address.query.Set("domain", domain)
		err = checkDomain(domain)
	}
	return address, cmp.Or(err, CheckName(name))
}

// URL returns the complete address, including its credentials. It must not be logged.
func (a Address) URL() string { return a.format(a.user, a.query) }

// String returns the address without its credentials, and without any option but
// the domain.
func (a Address) String() string {
	if a.Domain == "" {
		return a.format(nil, nil)
	}
	return a.format(nil, url.Values{"domain": {a.Domain}})
}

func (a Address) format(user *url.Userinfo, query url.Values) string {
	text := a.scheme + "://"
	if user != nil {
		// Package url does not escape a comma, which here separates the servers.
		text += strings.ReplaceAll(user.String(), ",", "%2C") + "@"
	}
	text += strings.Join(a.hosts, ",")
	if a.Name != "" {
		text += "/" + a.Name
	}
	if len(query) > 0 {
		text += "?" + query.Encode()
	}
	return text
}

// serverURLs returns the list of servers in the form that nats.Connect takes.
func (a Address) serverURLs() string {
	prefix := a.scheme + "://"
	return prefix + strings.Join(a.hosts, ","+prefix)
}
