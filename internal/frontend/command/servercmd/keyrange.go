package servercmd

import (
	"bytes"
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has SSDB's key range, with which an operator restricts a node to a part
// of the plain keys. Only commands on exactly one plain key are checked against it.

// keyRangeMeta is the name of the local metadata in which the range is stored, as
// two length-prefixed strings. The digit is the version of that format.
const keyRangeMeta = "kv-range/1"

var errOutOfRange = reply.Errorf(reply.OutOfRange, "the key is outside this server's key range; see get_kv_range")

// A keyRange is the keys after start, up to and including end. An empty bound is open.
type keyRange struct{ start, end []byte }

func (r *keyRange) contains(key []byte) bool {
	afterStart := len(r.start) == 0 || bytes.Compare(key, r.start) > 0
	return afterStart && (len(r.end) == 0 || bytes.Compare(key, r.end) <= 0)
}

// CheckKeyRange returns an error if a plain key is outside the node's key range,
// unless the client has asked to ignore the range.
func (c *Client) CheckKeyRange(key []byte) error {
	if c.ignoreKeyRange || c.server.keyRange.Load().contains(key) {
		return nil
	}
	return errOutOfRange
}

// loadKeyRange reads the stored range. Without one, the node serves every key.
func (s *Server) loadKeyRange() error {
	served := new(keyRange)
	s.keyRange.Store(served)
	return s.store.ReadLatest(func(view *engine.View) error {
		stored := view.LocalMeta(keyRangeMeta)
		if stored == nil {
			return nil
		}

		reader := codec.NewReader(bytes.Clone(stored))
		served.start = reader.Bytes()
		served.end = reader.Bytes()
		if err := reader.Done(); err != nil {
			return fmt.Errorf("cannot read the stored key range: %w", err)
		}
		return nil
	})
}

// saveKeyRange stores a new range, and then makes it take effect.
func (s *Server) saveKeyRange(served *keyRange) error {
	encoded := codec.AppendBytes(nil, served.start)
	encoded = codec.AppendBytes(encoded, served.end)

	s.keyRangeMu.Lock()
	defer s.keyRangeMu.Unlock()
	_, err := s.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(keyRangeMeta, encoded)
		return nil
	})
	if err != nil {
		return err
	}
	s.keyRange.Store(served)
	return nil
}

func getKeyRange(c *Client, _ [][]byte) error {
	served := c.server.keyRange.Load()
	reply.Strings(c.reply, string(served.start), string(served.end))
	return nil
}

func setKeyRange(c *Client, args [][]byte) error {
	for _, bound := range args {
		if err := spec.CheckName(bound); err != nil {
			return err
		}
	}
	served := &keyRange{start: bytes.Clone(args[0]), end: bytes.Clone(args[1])}
	return c.replyOKOr(c.server.saveKeyRange(served))
}

func ignoreKeyRange(c *Client, _ [][]byte) error {
	c.ignoreKeyRange = true
	c.reply.OK()
	return nil
}
