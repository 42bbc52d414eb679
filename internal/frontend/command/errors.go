package command

import (
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A refusal is an error with its own native status and RESP code. Any other
// error is answered as "error" and ERR.
type refusal struct{ status, code, text string }

func (r *refusal) Error() string { return r.text }

// misuse is the error for a request that is wrong whatever the store holds.
func misuse(format string, args ...any) error {
	return &refusal{protocol.StatusClientError, "ERR", fmt.Sprintf(format, args...)}
}

func refuseWrite(why error) error {
	return &refusal{protocol.StatusClientError, "READONLY", why.Error()}
}

func refuseRead(why error) error { return &refusal{protocol.StatusError, "LOADING", why.Error()} }

var (
	errNoAuth     = &refusal{protocol.StatusNoAuth, "NOAUTH", "Authentication required."}
	errOutOfRange = &refusal{"out_of_range", "ERR", "the key is outside this server's key range; see get_kv_range"}
	errSyntax     = misuse("syntax error")
	errInteger    = misuse("value is not an integer or out of range")
	errPositive   = misuse("value is out of range, must be positive")
	errFloat      = misuse("value is not a valid float")
	errScore      = misuse("scores are 64-bit integers here; scale fractions up to whole numbers")
	errIndex      = errors.New("index out of range")
	errSSDBName   = fmt.Errorf("a key, name, field or member must have 1 to %d bytes", maxSSDBName)
	errLongName   = fmt.Errorf("a key, name, field or member may have at most %d bytes", binlog.MaxName)
	errLongValue  = fmt.Errorf("a value may have at most %d MiB", MaxValue>>20)
	errPopMany    = fmt.Errorf("one command may pop at most %d items; ask for fewer", MaxArgs)
	errTrimMany   = fmt.Errorf("LTRIM may drop at most %d items; qtrim_front and qtrim_back take any number", MaxArgs)
)

func errSubcommand(name, served string) error {
	return misuse("unknown subcommand or wrong number of arguments: %s has only %s here", name, served)
}

// unsupported is a handler for what cannot be done here.
func unsupported(why string) handler {
	return func(*Session, [][]byte) error { return errors.New(why) }
}

// fail writes err as the reply.
func (s *Session) fail(err error) {
	if errors.Is(err, engine.ErrNotLeading) {
		err = refuseWrite(err)
	} else if errors.Is(err, budget.ErrRefused) {
		err = &refusal{protocol.StatusError, "OOM", err.Error()}
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		s.w.Error(r.status, r.code, r.text)
	} else {
		s.w.Error(protocol.StatusError, "ERR", err.Error())
	}
}
