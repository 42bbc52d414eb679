package sidecar

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// defaultPort is the port in the ssdb.conf that SSDB ships with.
const defaultPort = "8888"

// Upstream is the address and password of an SSDB to follow. Printing it leaves out
// the password.
type Upstream struct {
	Addr     string `json:"addr"`
	Password string `json:"password,omitempty"`
}

// ParseUpstream reads ssdb://[:password@]host[:port], or host:port. Its errors do
// not quote the text, which may contain a password.
func ParseUpstream(text string) (Upstream, error) {
	if !strings.Contains(text, "://") {
		text = "ssdb://" + text
	}
	u, err := url.Parse(text)
	if err == nil && u.Scheme == "nats" {
		return Upstream{}, errors.New("--upstream names an SSDB; to follow a feed, use --replica-of")
	}
	if err != nil || u.Scheme != "ssdb" || u.Hostname() == "" || hasTextAfterHost(u) {
		return Upstream{}, errors.New("--upstream must be ssdb://[:password@]host:port, " +
			"with any of / ? # % in the password percent-encoded")
	}

	port := cmp.Or(u.Port(), defaultPort)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return Upstream{}, errors.New("the port in --upstream must be from 1 to 65535")
	}

	// SSDB has no user names, so ssdb://secret@host gives a password too.
	password, _ := u.User.Password()
	return Upstream{
		Addr:     net.JoinHostPort(u.Hostname(), port),
		Password: cmp.Or(password, u.User.Username()),
	}, nil
}

// hasTextAfterHost reports whether the URL has a path, a query or a fragment. The
// likely cause is a password with a character that was not percent-encoded.
func hasTextAfterHost(u *url.URL) bool {
	return strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != ""
}

// String returns the URL without the password.
func (u Upstream) String() string { return "ssdb://" + u.Addr }

// GoString keeps the password out of what %#v prints.
func (u Upstream) GoString() string { return u.String() }
