package broker

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	globalAccount = server.DEFAULT_GLOBAL_ACCOUNT
	// preferredAccount holds the feeds where several accounts have JetStream.
	preferredAccount = "SSDBJET"
)

// admitSelf adds the logins by which this process's own connections get in, and
// returns them by account. There is one for each account, because only the
// running server tells which of them have JetStream.
func admitSelf(options *server.Options) map[string][]nats.Option {
	if options.Username != "" {
		options.Users = append(options.Users, &server.User{Username: options.Username, Password: options.Password})
		options.Username = ""
		options.Password = ""
	}
	logins := map[string][]nats.Option{}
	if len(options.Users) == 0 && len(options.Nkeys) == 0 {
		if options.Authorization != "" {
			logins[globalAccount] = []nats.Option{nats.Token(options.Authorization)}
		}
		return logins
	}
	admit := func(name string, account *server.Account) {
		self := &server.User{Username: "ssdbjet-" + rand.Text(), Password: rand.Text(), Account: account}
		options.Users = append(options.Users, self)
		logins[name] = []nats.Option{nats.UserInfo(self.Username, self.Password)}
	}
	admit(globalAccount, nil)
	for _, account := range options.Accounts {
		admit(account.Name, account)
	}
	return logins
}

// ownAccount chooses, among the accounts with a login, the one for the feeds.
func (b *Broker) ownAccount(logins map[string][]nats.Option) string {
	// The feeds may be on the other side of a leaf link of the global account.
	for _, remote := range b.options.LeafNode.Remotes {
		if remote.LocalAccount == "" || remote.LocalAccount == globalAccount {
			return globalAccount
		}
	}
	var candidates []string
	for name := range logins {
		account, err := b.current.Load().LookupAccount(name)
		if err != nil || !account.JetStreamEnabled() {
			continue
		}
		if strings.EqualFold(name, preferredAccount) {
			return name
		}
		candidates = append(candidates, name)
	}
	if len(candidates) == 1 {
		return candidates[0]
	}
	if len(candidates) > 1 {
		slices.Sort(candidates)
		b.log.Warn("several accounts in --nats-config have JetStream: name the one for the feeds "+preferredAccount+
			", or give each feed as a URL with a user", "accounts", candidates)
	}
	return globalAccount
}
