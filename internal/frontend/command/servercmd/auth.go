package servercmd

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// This file has the commands that authenticate a client: SSDB's auth, and Redis's
// AUTH and HELLO.

// defaultUser is the only user that Redis's commands accept.
const defaultUser = "default"

// A passwordSet holds the digests of the accepted passwords.
type passwordSet [][sha256.Size]byte

// newPasswordSet ignores empty passwords.
func newPasswordSet(passwords []string) passwordSet {
	var set passwordSet
	for _, password := range passwords {
		if password != "" {
			set = append(set, sha256.Sum256([]byte(password)))
		}
	}
	return set
}

func (set passwordSet) isEmpty() bool { return len(set) == 0 }

// accepts reports whether password is in the set. An empty set accepts any. It
// compares digests in constant time, so that the time it takes reveals nothing
// about an accepted password, not even its length.
func (set passwordSet) accepts(password []byte) bool {
	if set.isEmpty() {
		return true
	}

	digest := sha256.Sum256(password)
	found := 0
	for _, accepted := range set {
		found |= subtle.ConstantTimeCompare(digest[:], accepted[:])
	}
	return found == 1
}

func ssdbAuth(c *Client, args [][]byte) error {
	if !c.server.passwords.accepts(args[0]) {
		return errors.New("invalid password")
	}
	c.authenticated = true
	c.reply.Int(1)
	return nil
}

func redisAuth(c *Client, args [][]byte) error {
	user := defaultUser
	if len(args) > 1 {
		user = string(args[0])
	}
	return c.replyOKOr(c.login(user, args[len(args)-1]))
}

func (c *Client) login(user string, password []byte) error {
	if user != defaultUser || !c.server.passwords.accepts(password) {
		return reply.Errorf(reply.WrongPassword, "invalid username-password pair or user is disabled.")
	}
	c.authenticated = true
	return nil
}

// hello is the handshake of Redis clients. It may authenticate and name the client,
// and answers with the properties of the server.
func hello(c *Client, args [][]byte) error {
	if len(args) > 0 {
		if !spec.IsWord(args[0], "2") {
			return reply.Errorf(reply.NoProtocol, "unsupported protocol version: only RESP2 is spoken here")
		}
		if err := c.applyHelloOptions(args[1:]); err != nil {
			return err
		}
	}
	if !c.authenticated {
		return reply.ErrNoAuth
	}

	role := "replica"
	if c.server.node.Info().isMaster() {
		role = "master"
	}

	// The reply is a flat array of names and values.
	const properties = 7
	c.reply.Array(2 * properties)
	c.replyBulks("server", "redis", "version", redisVersion, "proto")
	c.reply.Int(2)
	c.replyBulks("id")
	c.reply.Int(int64(c.id))
	c.replyBulks("mode", "standalone", "role", role, "modules")
	c.reply.Array(0)
	return nil
}

func (c *Client) applyHelloOptions(options [][]byte) error {
	for len(options) > 0 {
		var err error
		switch {
		case spec.IsWord(options[0], "auth") && len(options) >= 3:
			err = c.login(string(options[1]), options[2])
			options = options[3:]
		case spec.IsWord(options[0], "setname") && len(options) >= 2:
			err = c.setName(options[1])
			options = options[2:]
		default:
			err = reply.ErrSyntax
		}
		if err != nil {
			return err
		}
	}
	return nil
}
