package command

import (
	"context"
	"math"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// defaultCatchup is the timeout of a catchup that names none, in milliseconds.
const defaultCatchup = 10_000

// waitFor calls wait with a context that ends after the milliseconds in
// args[i], or with 0 only when the client or the server does.
func (s *Session) waitFor(args [][]byte, i int, wait func(context.Context) error) error {
	millis, err := s.optionalInt(args, i, defaultCatchup)
	if err != nil || millis < 0 || millis > math.MaxInt64/int64(time.Millisecond) {
		return misuse("timeout is not a number of milliseconds, or out of range")
	}
	s.conn.Wait(func(ctx context.Context) {
		if millis > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, time.Duration(millis)*time.Millisecond)
			defer cancel()
		}
		err = wait(ctx)
	})
	return err
}

func wait(s *Session, args [][]byte) error {
	replicas, err := s.integer(args[0])
	if err != nil {
		return err
	}
	return s.waitFor(args, 1, func(ctx context.Context) error {
		s.w.Int(int64(s.exec.node.Wait(ctx, s.written, int(min(max(replicas, 0), math.MaxInt32)))))
		return nil
	})
}

func catchup(s *Session, args [][]byte) error {
	err := s.waitFor(args, 0, s.exec.node.Catchup)
	if err == nil {
		s.w.OK()
	}
	return err
}

func jet(s *Session, args [][]byte) (err error) {
	emit := func(progress []byte) error {
		if s.w.Dialect == protocol.Native {
			s.w.More(progress)
		}
		return s.w.Flush()
	}
	var result []byte
	s.conn.Wait(func(ctx context.Context) { result, err = s.exec.node.Admin(ctx, toStrings(args), emit) })
	if err == nil {
		s.w.Bulk(result)
	}
	return err
}

func slaveof(s *Session, args [][]byte) error {
	err := s.exec.node.Slaveof(s.ctx, toStrings(args))
	if err == nil {
		s.w.OK()
	}
	return err
}

func compact(s *Session, _ [][]byte) error {
	err := s.exec.store.CompactUntil(s.ctx)
	if err == nil {
		s.w.OK()
	}
	return err
}

func version(s *Session, _ [][]byte) error {
	s.w.Bulk([]byte(s.exec.node.Info().Version))
	return nil
}

func (s *Session) diskSize() (int64, error) { return s.exec.store.DiskSize(nil, binlog.EndKey()) }

func ssdbDBSize(s *Session, _ [][]byte) error {
	size, err := s.diskSize()
	s.w.Int(size)
	return err
}
