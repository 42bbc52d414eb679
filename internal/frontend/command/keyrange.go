package command

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// keyRangeNote names the engine's note that holds the key range, as two
// length-prefixed strings. The digit is the version of that format.
const keyRangeNote = "kv-range/1"

// A keyRange is the plain keys in (start, end] that this node serves. An empty
// bound is open.
type keyRange struct{ start, end []byte }

func (r *keyRange) holds(key []byte) bool {
	return (len(r.start) == 0 || bytes.Compare(key, r.start) > 0) && (len(r.end) == 0 || bytes.Compare(key, r.end) <= 0)
}

func (e *Executor) loadKeyRange() error {
	return e.store.ReadLatest(func(v *engine.View) error {
		e.keyRange.Store(new(keyRange))
		if note := v.LocalMeta(keyRangeNote); note != nil {
			in := codec.NewReader(bytes.Clone(note))
			e.keyRange.Store(&keyRange{in.Bytes(), in.Bytes()})
			if err := in.Done(); err != nil {
				return fmt.Errorf("cannot read the stored key range: %w", err)
			}
		}
		return nil
	})
}

func getKeyRange(s *Session, _ [][]byte) error {
	r := s.exec.keyRange.Load()
	s.w.Strings(string(r.start), string(r.end))
	return nil
}

func setKeyRange(s *Session, args [][]byte) error {
	if err := errors.Join(checkName(args[0], false), checkName(args[1], false)); err != nil {
		return errLongName
	}
	e := s.exec
	e.setKeyRange.Lock()
	defer e.setKeyRange.Unlock()
	_, err := e.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(keyRangeNote, codec.AppendBytes(codec.AppendBytes(nil, args[0]), args[1]))
		return nil
	})
	if err != nil {
		return err
	}
	e.keyRange.Store(&keyRange{bytes.Clone(args[0]), bytes.Clone(args[1])})
	s.w.OK()
	return nil
}

func ignoreKeyRange(s *Session, _ [][]byte) error {
	s.ignoreKeyRange = true
	s.w.OK()
	return nil
}
