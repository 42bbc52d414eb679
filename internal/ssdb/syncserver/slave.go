package syncserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	noopEvery = 3 * time.Second
	logBytes  = 256 << 10
	// unresumableSeq is a seq that no log has. A slave that holds it cannot resume.
	unresumableSeq = 1 << 62
)

// A feeder sends one slave a snapshot, and then the log from there.
type slaveSession struct {
	*Server
	out  *packetWriter
	addr string
	// own says that the slave is a sidecar, which takes our queue indexes.
	own bool
	// began is the store's state in the incarnation that the slave is fed from.
	began engine.State
	// given is the latest epoch that fedLog knows the slave to have reached.
	given binlog.Epoch

	// at is where the log is read next. Changes up to seq have been sent.
	at  binlog.Position
	seq uint64
	// cursor is the slave's last row while it catches up in an unfinished COPY.
	cursor binlog.Key
	// deadlines says that the slave may hold one.
	deadlines bool
	queues    queues
	head, key []byte
}

func (s *Server) feed(ctx context.Context, out *packetWriter, addr, seq, cursor, kind, option string) error {
	f := &slaveSession{Server: s, out: out, addr: addr, own: option == format.OwnIndexes, began: s.store.State(), queues: newQueues()}
	var err error
	if f.seq, err = strconv.ParseUint(cmp.Or(seq, "0"), 10, 64); err != nil {
		return errors.New("sync140 takes LAST_SEQ LAST_KEY sync, and LAST_SEQ is a number")
	}
	if kind == "mirror" {
		return errors.New("SSDB cannot be a mirror of ssdbjet, as its writes carry no stamps to merge by: use `type: sync`, or run ssdbjet there with --mirror")
	}
	if f.own && f.began.Mirrored {
		return errors.New("this is a mirrored ssdbjet: follow it with --replica-of")
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.slaves, f)
	}()
	s.log.Info("a slave has attached", "slave", addr, "seq", f.seq)
	if err = f.attach([]byte(cursor)); err == nil {
		err = f.follow(ctx)
	}
	if !errors.Is(err, engine.ErrTrimmed) {
		return err
	}
	s.log.Error("a slave is OUT_OF_SYNC: if it is an SSDB, stop it, empty its data and meta folders, and start it again", "slave", addr, "seq", f.seq)
	f.show("OUT_OF_SYNC")
	f.send(format.Record{Seq: f.seq, Type: format.Control, Key: []byte(format.OutOfSync)})
	// An SSDB slave stores the seq of a noop. With its own seq it could resume at a
	// later try, once this log has passed that number.
	for {
		f.send(format.Record{Seq: unresumableSeq})
		if !out.rest(ctx, nil) {
			return nil
		}
	}
}

// wait returns false if ctx ends before changed closes or a noop is due.
func wait(ctx context.Context, changed <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-changed:
	case <-time.After(noopEvery):
	}
	return true
}

func (f *slaveSession) show(state string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.slaves[f] = Slave{f.addr, state, f.seq}
}

// send gives a record a seq that no log has while a queue is being rebuilt: a
// slave that left then must not resume, and is told OUT_OF_SYNC.
func (f *slaveSession) send(r format.Record) bool {
	if len(f.queues.stale) > 0 {
		r.Seq = unresumableSeq
	}
	f.head = r.AppendHead(f.head[:0])
	if r.Command.HasValue() {
		return f.out.send(f.head, r.Value)
	}
	return f.out.send(f.head)
}

func (f *slaveSession) mark(command format.Command) {
	r := format.Record{Seq: f.seq, Type: format.Copy, Command: command}
	if f.own {
		r.Key = []byte(format.OwnIndexes)
	}
	f.send(r)
}

// attach brings the slave to the end of COPY.
func (f *slaveSession) attach(cursor []byte) (err error) {
	fresh := f.seq == 0 && len(cursor) == 0
	f.deadlines = !fresh
	if fresh {
		f.mark(format.Begin)
	} else if !f.sentSeqs.mayHaveGiven(f.seq) {
		return engine.ErrTrimmed
	} else if f.at, err = f.store.SeekLog(f.seq); err != nil {
		return err
	}
	if fresh || len(cursor) > 0 {
		f.show("COPY")
		if err := f.out.client.View(func(v *engine.View) error { return f.copy(v, cursor) }); err != nil {
			return err
		}
	}
	// The noop tells the seq, which a slave does not take from the end of COPY.
	f.mark(format.End)
	f.send(format.Record{Seq: f.seq})
	return nil
}

func (f *slaveSession) copy(v *engine.View, cursor []byte) (err error) {
	var after binlog.Key
	if len(cursor) > 0 {
		if after, err = f.resume(v, cursor); err != nil {
			return err
		}
	}
	f.at = v.State().Position
	f.seq = f.at.Seq
	f.sentSeqs.give(f.seq)
	var name []byte
	v.ScanRows(after, binlog.EndKey(), false, func(row binlog.Row) bool {
		if err = checkStorable(row.Key); err != nil {
			return false
		}
		if row.Key.Type() != binlog.Queue || f.own {
			f.sendRow(format.Copy, f.seq, row.Op(), row)
			if row.Deadline != 0 {
				f.sendDeadline(format.Copy, row)
			}
			return f.out.err == nil
		}
		if !bytes.Equal(name, row.Key.Name()) {
			name = bytes.Clone(row.Key.Name())
			f.queues.begin(v, name)
		}
		return f.sendItem(format.Copy, row)
	})
	return cmp.Or(err, f.out.err)
}

// resume sends what has happened to the rows that the slave has, up to the
// snapshot, and returns the key after which COPY goes on.
func (f *slaveSession) resume(v *engine.View, cursor []byte) (binlog.Key, error) {
	key, kind, _ := format.ParseKey(cursor)
	if kind == format.Derived {
		return nil, engine.ErrTrimmed
	}
	half := key.Type() == binlog.Queue
	switch f.cursor = key; {
	case half && f.own:
		f.cursor = append(key[:len(key)-len(key.Field())+8:len(key)-len(key.Field())+8], 0xff)
	case half && key.Index() < format.FirstIndex:
		return nil, engine.ErrTrimmed
	case half:
		f.cursor = binlog.Prefix(binlog.Queue, key.Name())
	}
	defer func() { f.cursor = nil }()
	if err := f.catchUp(v); err != nil {
		return nil, err
	}
	// A queue that was cut off is taken away, and sent whole.
	if half && !f.own {
		f.pop(key.Name(), key.Index()-format.FirstIndex+1)
	}
	if row, _ := v.Stored(key); row.Deadline != 0 {
		f.sendDeadline(format.Sync, row)
	}
	return f.cursor, nil
}

func (f *slaveSession) follow(ctx context.Context) error {
	for quiet := time.Now(); ; {
		state, changed := f.store.Watch()
		if state.Incarnation != f.began.Incarnation {
			if !continues(f.began, state, f.at) || f.seq > state.Position.Seq {
				return engine.ErrTrimmed
			}
			f.began = state
		}
		var err error
		switch {
		case len(f.queues.stale) > 0:
			err = f.out.client.View(f.catchUp)
		case f.seq < state.Position.Seq:
			err, quiet = f.sendLog(state.Position), time.Now()
		default:
			if time.Since(quiet) >= noopEvery {
				f.send(format.Record{Seq: f.seq})
				quiet = time.Now()
			}
			f.show("SYNC")
			if !f.out.rest(ctx, changed) {
				return nil
			}
		}
		if err = cmp.Or(err, f.out.err); err != nil {
			return err
		}
		f.show("SYNC")
	}
}

// catchUp sends the log up to a snapshot, and from that the stale queues.
func (f *slaveSession) catchUp(v *engine.View) error {
	for until := v.State().Position; f.seq < until.Seq; {
		if err := f.sendLog(until); err != nil {
			return err
		}
	}
	f.rebuild(v)
	return f.out.err
}

// sendLog sends some of the commits that come next, and none past until.
func (f *slaveSession) sendLog(until binlog.Position) error {
	return f.out.client.ReadLog(f.at, logBytes, func(records [][]byte) error { return f.sendCommits(records, until) })
}

func (f *slaveSession) sendCommits(records [][]byte, until binlog.Position) error {
	for _, record := range records {
		commit, err := binlog.ParseCommit(record)
		if err != nil {
			return fmt.Errorf("read the log: %w", err)
		}
		if commit.End.Seq > until.Seq {
			break
		}
		for _, c := range commit.Changes {
			if c.Seq <= f.seq {
				continue
			}
			if f.given != commit.End.Epoch {
				f.given = commit.End.Epoch
				f.sentSeqs.give(c.Seq)
			}
			if f.cursor == nil || c.Row.Key.Compare(f.cursor) <= 0 {
				if err := f.sendChange(c, commit.Mirrored); err != nil {
					return err
				}
			}
			f.seq = c.Seq
		}
		f.at = commit.End
	}
	return f.out.err
}

// sendChange gives only its last record the change's seq, so that a slave which
// leaves between two is sent both again.
func (f *slaveSession) sendChange(c binlog.Change, mirrored bool) error {
	row := c.Row
	if err := checkStorable(row.Key); err != nil {
		// Such a write would end an SSDB slave's process.
		f.log.Error("cannot send a change to a slave", "slave", f.addr, "reason", err)
		return engine.ErrTrimmed
	}
	switch {
	case row.Key.Type() == binlog.Queue:
		f.sendMove(c, mirrored)
	case row.Key.Type() == binlog.KV && (row.Deadline != 0 || f.deadlines):
		f.sendRow(format.Sync, f.seq, row.Op(), row)
		f.seq = c.Seq
		f.sendDeadline(format.Sync, row)
	default:
		f.sendRow(format.Sync, c.Seq, row.Op(), row)
	}
	return nil
}

func (f *slaveSession) sendRow(t format.RecordType, seq uint64, op binlog.Op, row binlog.Row) {
	r := format.Record{Seq: seq, Type: t, Command: format.CommandOf(op), Key: row.Key.Name(), Value: row.Visible()}
	if !r.Command.IsPop() {
		f.key = format.AppendKey(f.key[:0], row.Key)
		r.Key = f.key
	}
	f.send(r)
}

// sendDeadline sends a key's deadline right after the key, in COPY too. To a
// sidecar, which holds COPY to SSDB's order, it goes as a change.
func (f *slaveSession) sendDeadline(t format.RecordType, row binlog.Row) {
	f.key = format.AppendMemberKey(f.key[:0], expirySet, row.Key.Field())
	r := format.Record{Seq: f.seq, Type: t, Command: format.ZDel, Key: f.key}
	if row.Deadline != 0 && row.Exists() {
		r.Command, r.Value, f.deadlines = format.ZSet, strconv.AppendInt(nil, row.Deadline, 10), true
	}
	if f.own {
		r.Type = format.Sync
	}
	f.send(r)
}
