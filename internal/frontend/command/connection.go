package command

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/glob"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// redisVersion is the Redis whose commands RESP follows. Clients choose features by it.
const redisVersion = "7.0.0"

func succeed(s *Session, _ [][]byte) error {
	s.w.OK()
	return nil
}

func redisPing(s *Session, args [][]byte) error {
	switch {
	case s.Subscribed():
		s.w.Strings("pong", string(bytes.Join(args, nil)))
	case len(args) == 0:
		s.w.Status("PONG")
	default:
		s.w.Bulk(args[0])
	}
	return nil
}

func echo(s *Session, args [][]byte) error {
	s.w.Bulk(args[0])
	return nil
}

func quit(s *Session, _ [][]byte) error {
	s.quit = true
	s.w.OK()
	return nil
}

func selectDB(s *Session, args [][]byte) error {
	db, err := s.integer(args[0])
	if err == nil && db != 0 {
		err = errors.New("DB index is out of range: there is only database 0")
	}
	s.w.OK()
	return err
}

func ssdbAuth(s *Session, args [][]byte) error {
	if len(s.exec.passwords) > 0 && !s.exec.knows(args[0]) {
		return errors.New("invalid password")
	}
	s.authenticated = true
	s.w.Int(1)
	return nil
}

func (s *Session) login(user, password []byte) error {
	if string(user) != "default" || len(s.exec.passwords) > 0 && !s.exec.knows(password) {
		return &refusal{code: "WRONGPASS", text: "invalid username-password pair or user is disabled."}
	}
	s.authenticated = true
	return nil
}

func redisAuth(s *Session, args [][]byte) error {
	s.w.OK()
	if len(args) == 1 {
		return s.login([]byte("default"), args[0])
	}
	return s.login(args[0], args[1])
}

func hello(s *Session, args [][]byte) error {
	if len(args) > 0 && !is(args[0], "2") {
		return &refusal{code: "NOPROTO", text: "unsupported protocol version: only RESP2 is spoken here"}
	}
	for i := 1; i < len(args); {
		var err error
		switch {
		case is(args[i], "auth") && i+2 < len(args):
			err = s.login(args[i+1], args[i+2])
			i += 3
		case is(args[i], "setname") && i+1 < len(args):
			err = s.setName(args[i+1])
			i += 2
		default:
			err = errSyntax
		}
		if err != nil {
			return err
		}
	}
	if !s.authenticated {
		return errNoAuth
	}
	role := "master"
	if !s.exec.node.Info().leads() {
		role = "replica"
	}
	s.w.Array(14)
	for _, word := range []string{"server", "redis", "version", redisVersion, "proto"} {
		s.w.Item([]byte(word))
	}
	s.w.Int(2)
	s.w.Item([]byte("id"))
	s.w.Int(int64(s.id))
	for _, word := range []string{"mode", "standalone", "role", role, "modules"} {
		s.w.Item([]byte(word))
	}
	s.w.Array(0)
	return nil
}

func (s *Session) setName(name []byte) error {
	if len(name) > 1024 || slices.ContainsFunc(name, func(c byte) bool { return c <= ' ' || c > '~' }) {
		return misuse("Client names cannot contain spaces, newlines or special characters, or be over 1024 bytes.")
	}
	s.name = string(name)
	return nil
}

func client(s *Session, args [][]byte) error {
	switch sub := args[0]; {
	case is(sub, "id") && len(args) == 1:
		s.w.Int(int64(s.id))
	case is(sub, "getname") && len(args) == 1:
		s.value([]byte(s.name), s.name != "")
	case is(sub, "setname") && len(args) == 2:
		s.w.OK()
		return s.setName(args[1])
	case is(sub, "setinfo") && len(args) == 3:
		s.w.OK()
	default:
		return errSubcommand("CLIENT", "ID, GETNAME, SETNAME and SETINFO")
	}
	return nil
}

func commandInfo(s *Session, args [][]byte) error {
	var names []string
	for _, c := range s.exec.table.commands {
		if c != s.exec.table.unknown {
			names = append(names, c.name)
		}
	}
	switch {
	case len(args) == 1 && is(args[0], "count"):
		s.w.Int(int64(len(names)))
	case len(args) == 1 && is(args[0], "list"):
		s.w.Strings(names...)
	default: // redis-cli then uses its own help
		return errSubcommand("COMMAND", "COUNT and LIST")
	}
	return nil
}

// config answers for the few settings that Redis's tools and job queues ask about.
func config(s *Session, args [][]byte) error {
	if len(args) < 2 || !is(args[0], "get") {
		return errSubcommand("CONFIG", "GET")
	}
	var found []string
	for _, setting := range [][2]string{
		{"appendonly", "no"}, {"databases", "1"}, {"maxmemory", "0"}, {"maxmemory-policy", "noeviction"},
		{"proto-max-bulk-len", strconv.Itoa(MaxValue)}, {"save", ""},
	} {
		if slices.ContainsFunc(args[1:], func(pattern []byte) bool { return glob.Match(bytes.ToLower(pattern), []byte(setting[0])) }) {
			found = append(found, setting[:]...)
		}
	}
	s.w.Strings(found...)
	return nil
}

func serverTime(s *Session, _ [][]byte) error {
	now := time.Now()
	s.w.Strings(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000))
	return nil
}

// An ipCommand works on the allow list or on the deny list.
type ipCommand bool

const (
	allowList ipCommand = true
	denyList  ipCommand = false
)

func (c ipCommand) run(s *Session, use func(*ipFilter, *ipList) error) error {
	f := s.exec.filter
	switch {
	case !s.peer.Addr().Unmap().IsLoopback():
		return &refusal{protocol.StatusNoAuth, "NOPERM", "this command is only available from localhost"}
	case c == allowList:
		return use(f, &f.allow)
	}
	return use(f, &f.deny)
}

func (c ipCommand) list(s *Session, _ [][]byte) error {
	return c.run(s, func(f *ipFilter, l *ipList) error {
		s.w.Strings(f.list(l)...)
		return nil
	})
}

func (c ipCommand) add(s *Session, args [][]byte) error {
	s.w.OK()
	return c.run(s, func(f *ipFilter, l *ipList) error { return f.add(l, string(args[0])) })
}

func (c ipCommand) remove(s *Session, args [][]byte) error {
	s.w.OK()
	return c.run(s, func(f *ipFilter, l *ipList) error {
		f.remove(l, string(args[0]))
		return nil
	})
}
