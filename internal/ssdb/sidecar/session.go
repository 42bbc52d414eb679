package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	pollEvery = 250 * time.Millisecond
	// noopEvery is a little less than the time between an idle SSDB's noops.
	noopEvery = 2500 * time.Millisecond
	// batchBytes of records go to the writer together.
	batchBytes = 128 << 10

	checking = "checking the copy against SSDB"
)

// A link is one sync140 connection, with the goroutines that belong to it.
type session struct {
	ctx context.Context
	end context.CancelCauseFunc
	// turn is held by the one check that may run.
	turn chan struct{}
	// storeSeq is the store's seq before the first record of this connection.
	storeSeq uint64
	// incarnation is the store's, and unlogged is as in counters. The link ends when
	// either changes.
	incarnation engine.Incarnation
	unlogged    uint64

	// Follower.mu guards these.
	verified bool   // since connecting, the copy has been held against SSDB
	doing    string // what the check is at
	// unbroken says that every row has been compared with this very SSDB process,
	// on this connection or on an earlier one.
	unbroken bool
	// askedAt is when the latest request that SSDB has answered was sent.
	askedAt time.Time
}

// runSession connects, and returns why the connection ended.
func (f *Follower) runSession(running context.Context) error {
	ctx, end := context.WithCancelCause(running)
	defer end(nil)
	reads, _, err := f.upstream.dial(ctx)
	if err != nil {
		return err
	}
	defer reads.close()
	if err := f.admit(reads); err != nil {
		return err
	}
	stream, seq, err := f.upstream.dial(ctx)
	if err != nil {
		return err
	}
	defer stream.close()
	l := &session{ctx: ctx, end: end, turn: make(chan struct{}, 1), doing: checking, incarnation: f.eng.State().Incarnation, askedAt: time.Now()}
	counters, err := reads.counters(ctx, dialTimeout)
	if err != nil {
		return err
	}
	l.unlogged = counters.unlogged
	l.unbroken = f.callWitness(running, l, stream, reads)
	defer func() {
		// A new witness has seen nothing until a full check has ended.
		if !l.unbroken {
			f.dismissWitness()
		}
	}()
	err = f.withLock(func() error {
		if f.applier.Promoted {
			return errPromoted
		}
		if f.applier.incarnation != l.incarnation {
			return engine.ErrNewIncarnation
		}
		if !f.applier.Copied && len(f.applier.Cursor) == 0 || f.applier.Copied && f.applier.Seq == 0 {
			f.applier.restart()
		}
		// SSDB ignores the last argument. It makes ssdbjet send its own indexes.
		stream.Send("sync140", strconv.FormatUint(f.applier.Seq, 10), string(f.applier.Cursor), "sync", format.OwnIndexes)
		f.session = l
		f.allowReplace = false
		f.applier.attachedAt = seq
		l.storeSeq = f.applier.StoreSeq
		f.log.Info("following SSDB", "seq", f.applier.Seq, "copy", !f.applier.Copied, "full_check", !l.unbroken)
		return nil
	})
	if err != nil {
		return err
	}
	batches := make(chan batch, 8)
	var wg sync.WaitGroup
	wg.Go(func() { end(receive(ctx, stream, batches)) })
	wg.Go(func() { end(f.applyAll(ctx, batches)) })
	wg.Go(func() { end(f.poll(l, reads)) })
	wg.Go(func() { end(f.awaitRepairs(l)) })
	wg.Go(func() { end(f.tend(l)) })
	wg.Wait()
	l.turn <- struct{}{}
	return context.Cause(ctx)
}

// admit refuses an SSDB that cannot be followed, or whose COPY would destroy
// data that it may never have had.
func (f *Follower) admit(m *ssdbConn) error {
	seq, err := m.logged()
	if errors.Is(err, errNoBinlog) {
		return errors.Join(err, f.withLock(f.losePlace))
	} else if err != nil {
		return err
	}
	held, err := HasRows(f.eng)
	if err != nil {
		return err
	}
	return f.withLock(func() error {
		f.sawSeq(seq)
		switch {
		case !held || f.allowReplace:
		case !f.applier.Started():
			return needsOperatorError("this folder holds data that did not come from SSDB: `ssdbjet resync --replace` replaces them with SSDB's")
		case f.applier.Emptied:
			return errEmptied
		case seq == 0:
			return cmp.Or[error](f.write(func(*engine.Tx) error {
				f.applier.Emptied = true
				return nil
			}), errEmptied)
		}
		return nil
	})
}

const errEmptied = needsOperatorError("SSDB came back empty, so the copy is kept: `ssdbjet resync --replace` replaces it with what SSDB holds now, " +
	"and `ssdbjet promote --force` makes it the master")

// losePlace makes the next connection a COPY. Once its log is on again, SSDB
// numbers on from its old records as if it had taken no write in between.
func (f *Follower) losePlace() error {
	if f.applier.Seq == 0 || f.applier.Emptied {
		return nil
	}
	return f.write(func(*engine.Tx) error {
		f.applier.OutOfSyncCount++
		f.applier.restart()
		return nil
	})
}

type batch struct {
	records []format.Record
	bytes   []byte
}

func (b *batch) add(r format.Record) {
	at := len(b.bytes)
	b.bytes = append(append(b.bytes, r.Key...), r.Value...)
	r.Key, r.Value = b.bytes[at:at+len(r.Key):at+len(r.Key)], b.bytes[at+len(r.Key):len(b.bytes):len(b.bytes)]
	b.records = append(b.records, r)
}

func receive(ctx context.Context, stream *ssdbConn, batches chan<- batch) error {
	_ = stream.SetDeadline(time.Now().Add(silence))
	if err := stream.Flush(); err != nil {
		return fmt.Errorf("lost the connection to SSDB: %w", err)
	}
	for b := (batch{}); ; {
		packet, err := stream.Receive()
		if err != nil {
			return fmt.Errorf("lost the connection to SSDB: %w", err)
		}
		record, err := format.ParseRecord(packet)
		if err != nil && len(packet) == 2 && string(packet[0]) == "error" {
			return fmt.Errorf("the upstream refuses sync140: %.300q", packet[1])
		} else if err != nil {
			return err
		}
		b.add(record)
		if stream.Buffered() > 0 && len(b.bytes) < batchBytes && len(b.records) < stepRows {
			continue
		}
		select {
		case <-ctx.Done():
			return nil
		case batches <- b:
		}
		b = batch{make([]format.Record, 0, len(b.records)), make([]byte, 0, min(len(b.bytes), batchBytes)*9/8)}
		_ = stream.SetDeadline(time.Now().Add(silence))
	}
}

func (f *Follower) applyAll(ctx context.Context, batches <-chan batch) error {
	var idle idleness
	for {
		var records []format.Record
		select {
		case <-ctx.Done():
			return nil
		case b := <-batches:
			records = b.records
		}
		for range len(batches) {
			records = append(records, (<-batches).records...)
		}
		if idle.stuck(records, f.Status()) {
			return fmt.Errorf("SSDB's log has lost the records after seq %d, as clear_binlog and flushdb make it: %w", idle.seq, errCopyAgain)
		}
		for len(records) > 0 && ctx.Err() == nil {
			f.mu.Lock()
			err := f.write(func(tx *engine.Tx) (err error) {
				records, err = f.applier.apply(tx, records)
				return err
			})
			f.mu.Unlock()
			if err != nil {
				return err
			}
		}
	}
}

// idleness notices an SSDB that has nothing to send although max_seq is ahead.
type idleness struct {
	seq   uint64
	since time.Time
}

func (i *idleness) stuck(records []format.Record, s Status) bool {
	switch {
	case slices.ContainsFunc(records, func(r format.Record) bool { return r.Type != format.Noop }) || s.Lag() == 0:
		*i = idleness{}
	case i.since.IsZero() || s.Seq != i.seq:
		*i = idleness{s.Seq, time.Now()}
	default:
		return time.Since(i.since) > noopEvery
	}
	return false
}

// poll asks SSDB how far it is. It ends the link for what no record would tell.
func (f *Follower) poll(l *session, m *ssdbConn) error {
	for {
		select {
		case <-l.ctx.Done():
			return nil
		case <-f.pollNow:
		case <-time.After(pollEvery):
		}
		if err := f.eng.State().RequireIncarnation(l.incarnation); err != nil {
			return err
		}
		askedAt := time.Now()
		c, err := m.counters(l.ctx, silence)
		if err == nil && c.maxSeq == 0 {
			c.maxSeq, err = m.logged()
		}
		if err != nil {
			return err
		}
		if c.unlogged != l.unlogged {
			return errUnlogged
		}
		f.mu.Lock()
		l.askedAt = askedAt
		f.sawSeq(c.maxSeq)
		f.mu.Unlock()
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// tend runs each check that the copy needs before it may be called SYNC.
func (f *Follower) tend(l *session) error {
	for pause := firstRetry; ; {
		if f.await(l.ctx, func() bool { return f.applier.streaming && (!f.applier.Checked || !l.verified) }) != nil {
			return nil
		}
		err := f.check(l.ctx, l, (*checker).settle)
		if err == nil {
			pause = firstRetry
			continue
		}
		if errors.Is(err, errCopyAgain) || l.ctx.Err() != nil {
			return err
		}
		f.log.Warn("the check against SSDB failed; will try again", "reason", err)
		_ = f.withLock(func() error {
			l.doing = "the check against SSDB failed: " + err.Error()
			return nil
		})
		sleep(l.ctx, pause)
		pause = min(2*pause, lastRetry)
	}
}
