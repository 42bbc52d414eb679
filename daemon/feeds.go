package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// feeds knows where a node's feeds are, and how to connect to their brokers.
type feeds struct {
	feedURLs
	// broker is the embedded broker, or nil if the node has none.
	broker *broker.Broker
}

// feedURLs holds the URLs of a node's feeds, with their credentials. A feed that the node does
// not have is "".
type feedURLs struct {
	own      string   // from Config.Feed
	followed string   // from Config.ReplicaOf
	mirrors  []string // They come from Config.Mirrors.
}

// home returns the URL of the feed that the node follows as a replica and writes as a master.
// A promoted replica writes the feed that it followed, so this is the same in every role.
func (f *feeds) home() string { return cmp.Or(f.followed, f.own) }

// homeID names the home feed in a way that stays the same across a restart. For a feed on the
// embedded broker it leaves the address out, because the broker's port may change.
func (f *feeds) homeID() string {
	if f.natsOptions(f.home()) != nil {
		return feedName(f.home())
	}
	return withoutCredentials(f.home())
}

// natsOptions returns the options for a connection to the feed at url. They are nil unless the
// feed is on the embedded broker.
func (f *feeds) natsOptions(url string) []nats.Option {
	if f.broker != nil && strings.HasPrefix(url, f.broker.URL()+"/") {
		return f.broker.ClientOptions()
	}
	return nil
}

// dial opens a new connection to the broker of the feed at url. purpose names the connection.
func (f *feeds) dial(url, purpose string) (*transport.Conn, error) {
	address, err := transport.ParseAddress(url)
	if err != nil {
		return nil, err
	}
	return transport.Dial(address, purpose, f.natsOptions(url))
}

// withoutCredentials returns a feed's URL in the form that may be printed.
func withoutCredentials(url string) string {
	if address, err := transport.ParseAddress(url); err == nil {
		return address.String()
	}
	return ""
}

func feedName(url string) string {
	address, _ := transport.ParseAddress(url) // Config.check has accepted it.
	return address.Name
}

// resolveFeeds returns the URL of every feed in the configuration. A feed that is given only
// by its name is on the broker at brokerURL.
func (c Config) resolveFeeds(brokerURL string) (urls feedURLs, err error) {
	if c.NATS != "" {
		if _, err := transport.ResolveAddress(defaultFeed, c.NATS); err != nil {
			return urls, fmt.Errorf("--nats: %w", err)
		}
	}

	r := feedResolver{brokerURL: brokerURL, seen: map[string]bool{}}
	urls.own = r.resolve("--feed", c.Feed)
	urls.followed = r.resolve("--replica-of", c.ReplicaOf)
	for _, name := range c.Mirrors {
		if name == "" {
			return urls, errors.New("--mirror needs a feed")
		}
		urls.mirrors = append(urls.mirrors, r.resolve("--mirror", name))
	}
	return urls, r.err
}

// feedResolver turns the values of flags into URLs, and keeps the first error.
type feedResolver struct {
	brokerURL string
	seen      map[string]bool
	err       error
}

func (r *feedResolver) resolve(flag, name string) string {
	if name == "" || r.err != nil {
		return ""
	}
	if r.brokerURL == "" && !transport.IsURL(name) {
		r.err = fmt.Errorf("%s needs a whole URL, such as nats://127.0.0.1:4222/main, or a name together with --nats", flag)
		return ""
	}

	address, err := transport.ResolveAddress(name, r.brokerURL)
	if err != nil {
		r.err = fmt.Errorf("%s: %w", flag, err)
	} else if r.seen[address.String()] {
		r.err = fmt.Errorf("%s: feed %s is given twice: a node cannot follow its own feed, or one feed twice",
			flag, address.Name)
	}
	r.seen[address.String()] = true
	return address.URL()
}
