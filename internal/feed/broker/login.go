package broker

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// If the operator's configuration requires a login, the node's own connections need
// one too. This file adds such logins, and chooses the account that holds the feeds.

const (
	globalAccount = server.DEFAULT_GLOBAL_ACCOUNT
	// preferredAccount holds the feeds if several accounts have JetStream.
	preferredAccount = "SSDBJET"
)

// loginsByAccount maps an account's name to the client options that log in to it.
type loginsByAccount map[string][]nats.Option

// addOwnLogins adds users with random passwords to options, for this process's own
// connections. It adds one to every account, because only the running server can tell
// which accounts have JetStream. A server without users needs none added.
func addOwnLogins(options *server.Options) loginsByAccount {
	// NATS takes either a single user or a list, so the single user moves into the list.
	if options.Username != "" {
		options.Users = append(options.Users, &server.User{Username: options.Username, Password: options.Password})
		options.Username = ""
		options.Password = ""
	}

	logins := loginsByAccount{}
	if len(options.Users) == 0 && len(options.Nkeys) == 0 {
		if token := options.Authorization; token != "" {
			logins[globalAccount] = []nats.Option{nats.Token(token)}
		}
		return logins
	}

	addUser := func(accountName string, account *server.Account) {
		user := &server.User{Username: "ssdbjet-" + rand.Text(), Password: rand.Text(), Account: account}
		options.Users = append(options.Users, user)
		logins[accountName] = []nats.Option{nats.UserInfo(user.Username, user.Password)}
	}
	addUser(globalAccount, nil)
	for _, account := range options.Accounts {
		addUser(account.Name, account)
	}
	return logins
}

// chooseFeedAccount returns the name of the account in which this node's feeds live.
// The server must be running.
func (b *Broker) chooseFeedAccount(logins loginsByAccount) string {
	// If the global account has a leaf node connection, the feeds may be on its other
	// side, whichever accounts have JetStream here.
	for _, remote := range b.options.LeafNode.Remotes {
		if remote.LocalAccount == "" || remote.LocalAccount == globalAccount {
			return globalAccount
		}
	}

	var withJetStream []string
	for name := range logins {
		account, err := b.current.Load().LookupAccount(name)
		if err != nil || !account.JetStreamEnabled() {
			continue
		}
		if strings.EqualFold(name, preferredAccount) {
			return name
		}
		withJetStream = append(withJetStream, name)
	}

	if len(withJetStream) == 1 {
		return withJetStream[0]
	}
	if len(withJetStream) > 1 {
		slices.Sort(withJetStream)
		b.log.Warn("several accounts in --nats-config have JetStream: name the one for the feeds "+preferredAccount+
			", or give each feed as a URL with a user", "accounts", withJetStream)
	}
	return globalAccount
}
