package transport

import (
	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/internal/base/secret"
)

// credentialOptions turns the credentials and TLS settings in a URL into options of
// the NATS client.
func (a Address) credentialOptions() []nats.Option {
	var options []nats.Option
	if login := a.loginOption(); login != nil {
		options = append(options, login)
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
	return options
}

// loginOption returns the option for the URL's password or token, or nil if it has
// neither. A secret in a file takes precedence over one in the URL itself.
func (a Address) loginOption() nats.Option {
	withPassword := func(password string) nats.Option { return nats.UserInfo(a.user.Username(), password) }

	if file := a.query.Get("password-file"); file != "" {
		return withSecretFile(file, withPassword)
	}
	if file := a.query.Get("token-file"); file != "" {
		return withSecretFile(file, nats.Token)
	}
	if password, ok := a.user.Password(); ok {
		return withPassword(password)
	}
	if a.user != nil {
		return nats.Token(a.user.Username()) // In NATS URLs, a name without a password is a token.
	}
	return nil
}

// withSecretFile returns an option that reads a secret from the file at path, and
// then applies the option that login returns for it.
func withSecretFile(path string, login func(secret string) nats.Option) nats.Option {
	return func(options *nats.Options) error {
		value, err := secret.Read(path)
		if err != nil {
			return err
		}
		return login(value)(options)
	}
}
