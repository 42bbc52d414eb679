// Package transport knows where a feed lives in NATS: its address, its stream and
// subjects, and how to connect, find a position and read on from there.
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

	"github.com/ssdbjet/ssdbjet/internal/base/secret"
)

// Address is a parsed nats://[credentials@]HOST:PORT[,HOST:PORT]/NAME[?options].
type Address struct {
	// Name is empty in the address of a broker alone.
	Name string
	// Domain is the JetStream domain that holds the stream, behind a leaf link.
	Domain string

	scheme string
	user   *url.Userinfo
	hosts  []string
	query  url.Values
}

const form = "nats://HOST:PORT/NAME"

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9_.:%-]+$`)
	optionNames = []string{"domain", "password-file", "token-file", "creds", "ca", "cert", "key"}
)

// CheckName says what is wrong with a feed's name, if anything.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("a feed's name is 1 to 64 letters, digits, _ or -")
	}
	return nil
}

// ParseBrokerAddress reads an address whose name may be missing. Its errors never
// repeat the text, which may hold a password.
func ParseBrokerAddress(text string) (Address, error) {
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok || scheme != "nats" && scheme != "tls" {
		return Address{}, errors.New("a NATS URL begins with nats:// or tls://, as in " + form)
	}
	a := Address{scheme: scheme}
	rest, query, _ := strings.Cut(rest, "?")
	servers, path, _ := strings.Cut(strings.ReplaceAll(rest, ","+scheme+"://", ","), "/")
	a.Name = strings.TrimSuffix(path, "/")
	for server := range strings.SplitSeq(servers, ",") {
		u, err := url.Parse(scheme + "://" + server)
		if err != nil || !hostPattern.MatchString(u.Hostname()) {
			return Address{}, errors.New("the NATS URL has no HOST:PORT that can be read: write it as " + form + ", and percent-encode any / ? , or @ in a password")
		}
		port := u.Port()
		if port == "" {
			port = strconv.Itoa(nats.DefaultPort)
		} else if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return Address{}, errors.New("the NATS URL's port is above 65535")
		}
		a.hosts = append(a.hosts, net.JoinHostPort(u.Hostname(), port))
		if u.User != nil {
			a.user = u.User
		}
	}
	var err error
	if a.query, err = url.ParseQuery(query); err != nil {
		return Address{}, errors.New("the NATS URL's options cannot be read: write them as ?name=value&name=value")
	}
	for name := range a.query {
		if !slices.Contains(optionNames, name) {
			return Address{}, fmt.Errorf("the NATS URL has an unknown option: use %s", strings.Join(optionNames, ", "))
		}
	}
	if a.Domain = a.query.Get("domain"); a.Domain != "" {
		err = checkDomain(a.Domain)
	}
	return a, err
}

func checkDomain(domain string) error {
	if !namePattern.MatchString(domain) {
		return errors.New("a JetStream domain is 1 to 64 letters, digits, _ or -")
	}
	return nil
}

// ParseAddress reads the address of a feed.
func ParseAddress(text string) (Address, error) {
	a, err := ParseBrokerAddress(text)
	if err != nil {
		return a, err
	}
	if a.Name == "" {
		return a, fmt.Errorf("%s names no feed: add its name, as in %s/main", a, a)
	}
	return a, CheckName(a.Name)
}

// IsURL tells a feed that is given as a URL from a bare name.
func IsURL(feed string) bool { return strings.ContainsAny(feed, ":/") }

// ResolveAddress returns the address of a feed that is given as a URL, or as a bare
// name on broker, which may end in ?domain=D.
func ResolveAddress(feed, broker string) (Address, error) {
	if IsURL(feed) {
		return ParseAddress(feed)
	}
	a, err := ParseBrokerAddress(broker)
	if err == nil && a.Name != "" {
		err = errors.New("a broker's URL has no path: give the feed's name by itself")
	}
	name, domain, abroad := strings.Cut(feed, "?domain=")
	a.Name = name
	if abroad && err == nil {
		a.Domain, err = domain, checkDomain(domain)
		a.query.Set("domain", domain)
	}
	return a, cmp.Or(err, CheckName(name))
}

// URL returns the whole address, with its credentials.
func (a Address) URL() string { return a.format(a.user, a.query) }

// String returns the address without its credentials.
func (a Address) String() string {
	if a.Domain == "" {
		return a.format(nil, nil)
	}
	return a.format(nil, url.Values{"domain": {a.Domain}})
}

func (a Address) format(user *url.Userinfo, query url.Values) string {
	text := a.scheme + "://"
	if user != nil {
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

// servers returns the URLs to dial, and the options that carry the credentials.
func (a Address) servers() (string, []nats.Option) {
	var options []nats.Option
	if file := a.query.Get("password-file"); file != "" {
		options = append(options, fromFile(file, func(password string) nats.Option { return nats.UserInfo(a.user.Username(), password) }))
	} else if file := a.query.Get("token-file"); file != "" {
		options = append(options, fromFile(file, nats.Token))
	} else if password, ok := a.user.Password(); ok {
		options = append(options, nats.UserInfo(a.user.Username(), password))
	} else if a.user != nil {
		options = append(options, nats.Token(a.user.Username()))
	}
	if file := a.query.Get("creds"); file != "" {
		options = append(options, nats.UserCredentials(file))
	}
	if file := a.query.Get("ca"); file != "" {
		options = append(options, nats.RootCAs(file))
	}
	if a.query.Has("cert") || a.query.Has("key") {
		options = append(options, nats.ClientCert(a.query.Get("cert"), a.query.Get("key")))
	}
	return a.scheme + "://" + strings.Join(a.hosts, ","+a.scheme+"://"), options
}

// fromFile returns the option that login makes of the secret in a file.
func fromFile(path string, login func(string) nats.Option) nats.Option {
	return func(o *nats.Options) error {
		value, err := secret.Read(path)
		if err != nil {
			return err
		}
		return login(value)(o)
	}
}
