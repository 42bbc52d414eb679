package command

import (
	"errors"
	"strconv"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// An encoder turns the typed replies of commands into SSDB's native protocol or
// RESP2, whichever the Writer's Dialect says. It implements reply.Writer.
//
// The embedded Writer has most of the methods. The ones here are for the types that
// neither protocol has: a score is sent as text, and every List as a flat list.
type encoder struct {
	*protocol.Writer
	// digits holds the text of a score, which would otherwise be allocated.
	digits [len("-9223372036854775808")]byte
}

func (e *encoder) Score(score int64) { e.Bulk(strconv.AppendInt(e.digits[:0], score, 10)) }

func (e *encoder) ItemScore(score int64) { e.ItemInt(score) }

func (e *encoder) List(_ reply.ListKind, fill func() error) error { return e.Writer.List(fill) }

func (e *encoder) Error(kind reply.Kind, text string) {
	words := errorWords[kind]
	e.Writer.Error(words.status, words.code, text)
}

// errorWords has, for each kind of error, the status in SSDB's native protocol and
// the code in RESP.
var errorWords = map[reply.Kind]struct{ status, code string }{
	reply.Failed:        {protocol.StatusError, "ERR"},
	reply.BadRequest:    {protocol.StatusClientError, "ERR"},
	reply.ReadOnly:      {protocol.StatusClientError, "READONLY"},
	reply.Loading:       {protocol.StatusError, "LOADING"},
	reply.OutOfMemory:   {protocol.StatusError, "OOM"},
	reply.OutOfRange:    {"out_of_range", "ERR"},
	reply.NoAuth:        {protocol.StatusNoAuth, "NOAUTH"},
	reply.WrongPassword: {protocol.StatusError, "WRONGPASS"},
	reply.NoPermission:  {protocol.StatusNoAuth, "NOPERM"},
	reply.NoProtocol:    {protocol.StatusError, "NOPROTO"},
	reply.ExecAborted:   {protocol.StatusError, "EXECABORT"},
}

// replyError answers with err.
func (s *Session) replyError(err error) { s.encoder.Error(classify(err)) }

// classify returns the kind and the text with which a client is told of err.
func classify(err error) (reply.Kind, string) {
	switch {
	case errors.Is(err, engine.ErrNotLeading):
		return reply.ReadOnly, err.Error()
	case errors.Is(err, budget.ErrRefused):
		return reply.OutOfMemory, err.Error()
	}
	if typed, ok := errors.AsType[*reply.Error](err); ok {
		return typed.Kind, typed.Text
	}
	return reply.Failed, err.Error()
}
