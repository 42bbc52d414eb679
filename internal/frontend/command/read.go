package command

import (
	"cmp"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file runs a command that only reads. It runs on the connection's own
// goroutine, never waits for a write, and may send its reply while it is still reading.

// admitRead returns an error if the node cannot serve reads at present.
func (s *Session) admitRead() error {
	if err := s.executor.node.AdmitRead(); err != nil {
		return &reply.Error{Kind: reply.Loading, Text: err.Error()}
	}
	return nil
}

// read runs a call on a view of the store. That view is a snapshot, unless the
// command looks up only one row.
func (s *Session) read(c *call) error {
	if err := s.admitRead(); err != nil {
		return err
	}
	if s.readMeter.clientClosed {
		return errClientClosed
	}

	s.currentRead = *c
	defer func() { // Let the request and the view be garbage-collected.
		s.currentRead.args = nil
		s.data.View = nil
	}()

	var err error
	if c.Has(spec.PointRead) {
		err = s.executor.store.ReadLatest(s.runReadFunc)
	} else {
		err = s.executor.store.Read(s.runReadFunc)
	}

	// If the meter stopped the read, its error is the cause of any other.
	return cmp.Or(s.readMeter.endCommand(), err)
}

// runRead runs s.currentRead on view, under the Session's readMeter.
func (s *Session) runRead(view *engine.View) error {
	s.data.View = view
	s.readMeter.reader.Attach(view)
	defer s.readMeter.reader.Detach(view)
	return s.invoke(&s.currentRead)
}

// predictFirstByte returns the first byte of the reply to a long read, assuming
// that the read succeeds, or 0 if that is not known. A probe sends that byte early,
// to learn whether the client is still there.
//
// A command that answers with a List needs no case here, because the Writer itself
// knows how a list begins.
func (c *call) predictFirstByte() byte {
	const (
		nativeOK    = '2' // This is the length of the status "ok".
		respArray   = '*'
		respInteger = ':'
	)
	switch {
	case !c.Has(spec.SnapshotRead):
		return 0
	case c.dialect == protocol.Native:
		return nativeOK
	case c.dialect == protocol.Passthrough:
		return respArray
	}

	switch c.Name {
	case "dbsize", "exists", "zcount", "zrank", "zrevrank":
		return respInteger
	case "scan", "hscan", "zscan", "zrange", "zrevrange":
		return respArray
	}
	return 0
}
