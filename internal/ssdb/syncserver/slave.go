package syncserver

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// slaveSession serves sync140 to one slave, for the life of one connection. It sends
// a snapshot (slave_copy.go), and then the binlog from that point on
// (slave_sync.go). Queues need extra care (slave_queues.go). This file has the
// session's start and end, and the encoding of its records.
//
// The slave stores the seq of each record, and the key of each COPY record. When it
// reconnects, it asks to resume from those two.
type slaveSession struct {
	server *Server
	out    *packetWriter
	addr   string
	// isSidecar says that the slave is an ssdbjet sidecar. Unlike SSDB, a sidecar
	// stores each queue item at the index that the record gives.
	isSidecar bool

	// baseState is the store's state in the incarnation that the slave is served from.
	baseState engine.State
	// recordedEpoch is the latest epoch for which the session has told sentSeqs of a change.
	recordedEpoch binlog.Epoch

	// logPosition is where the binlog is read next.
	logPosition binlog.Position
	// seq is the seq of the last change that has been sent or skipped. It can lie
	// inside the commit that follows logPosition.
	seq uint64
	// copyCursor is set only while an interrupted COPY is being resumed. It is the
	// slave's last key, and changes to later keys are skipped.
	copyCursor binlog.Key
	// mayHoldDeadlines says that the slave may have a key with a deadline. From then
	// on, each change to a plain key must also set or remove that key's deadline.
	mayHoldDeadlines bool
	queues           slaveQueues

	// These buffers are reused for every record.
	headBuffer, keyBuffer []byte
}

// syncRequest holds the arguments of sync140.
type syncRequest struct {
	// lastSeq and lastKey say where to resume. Seq 0 with no key begins a COPY, a key
	// resumes a COPY, and a seq alone resumes SYNC.
	lastSeq, lastKey string
	// slaveType is "sync" or "mirror".
	slaveType string
	// option is format.OwnIndexes from a sidecar, and empty from SSDB.
	option string
}

// The states of a slave, as SSDB names them.
const (
	stateCopy      = "COPY"
	stateSync      = "SYNC"
	stateOutOfSync = "OUT_OF_SYNC"
)

const (
	// noopInterval is how often an idle slave is sent a noop, as a heartbeat. A slave
	// disconnects after 30 seconds of silence.
	noopInterval = 3 * time.Second
	// unresumableSeq is a seq that no binlog reaches. A slave that has stored it is
	// told OUT_OF_SYNC when it tries to resume.
	unresumableSeq = 1 << 62
)

// errOutOfSync says that the slave's data cannot be brought up to date. It is the
// engine's error for a binlog that no longer reaches back far enough, and this package
// returns it for every other cause too.
var errOutOfSync = engine.ErrTrimmed

// serveSlave answers sync140, until the connection fails or ctx ends.
func (s *Server) serveSlave(ctx context.Context, out *packetWriter, addr string, request syncRequest) error {
	session, err := s.newSlaveSession(out, addr, request)
	if err != nil {
		return err
	}
	defer s.removeSlave(session)
	s.log.Info("a slave has attached", "slave", addr, "seq", session.seq)

	err = session.attach([]byte(request.lastKey))
	if err == nil {
		err = session.followLog(ctx)
	}
	if errors.Is(err, errOutOfSync) {
		session.reportOutOfSync(ctx)
		return nil
	}
	return err
}

func (s *Server) newSlaveSession(out *packetWriter, addr string, request syncRequest) (*slaveSession, error) {
	seq, err := strconv.ParseUint(cmp.Or(request.lastSeq, "0"), 10, 64)
	if err != nil {
		return nil, errors.New("sync140 takes LAST_SEQ LAST_KEY sync, and LAST_SEQ is a number")
	}
	if request.slaveType == "mirror" {
		return nil, errors.New("SSDB cannot be a mirror of ssdbjet, as its writes carry no stamps to merge by: " +
			"use `type: sync`, or run ssdbjet there with --mirror")
	}

	state := s.store.State()
	isSidecar := request.option == format.OwnIndexes
	if isSidecar && state.Mirrored {
		return nil, errors.New("this is a mirrored ssdbjet: follow it with --replica-of")
	}
	return &slaveSession{
		server:    s,
		out:       out,
		addr:      addr,
		isSidecar: isSidecar,
		baseState: state,
		seq:       seq,
		queues:    newSlaveQueues(),
	}, nil
}

// reportOutOfSync tells the slave that it is out of sync. Then it sends only noops,
// as an SSDB master does, until the connection fails or ctx ends.
func (s *slaveSession) reportOutOfSync(ctx context.Context) {
	s.server.log.Error(
		"a slave is OUT_OF_SYNC: if it is an SSDB, stop it, empty its data and meta folders, and start it again",
		"slave", s.addr, "seq", s.seq)
	s.setState(stateOutOfSync)
	s.send(format.Record{Seq: s.seq, Type: format.Control, Key: []byte(format.OutOfSync)})

	// An SSDB slave stores the seq of a noop. If it kept its own seq, it could resume
	// with wrong data at a later try, once this binlog had passed that number.
	for {
		s.sendNoop(unresumableSeq)
		if !s.out.flushAndWait(ctx, nil, noopInterval) {
			return
		}
	}
}

// setState updates what the info command shows of the slave.
func (s *slaveSession) setState(state string) {
	s.server.updateSlave(s, Slave{Addr: s.addr, State: state, Seq: s.seq})
}

// send writes one record, and reports whether the connection is still good.
//
// While a queue is stale, the slave's copy of it is wrong, and only this session
// knows that. So every record then carries unresumableSeq, and a slave that
// disconnects before the queue has been resent is told OUT_OF_SYNC.
func (s *slaveSession) send(record format.Record) bool {
	if s.queues.anyStale() {
		record.Seq = unresumableSeq
	}
	s.headBuffer = record.AppendHead(s.headBuffer[:0])
	if record.Command.HasValue() {
		return s.out.send(s.headBuffer, record.Value)
	}
	return s.out.send(s.headBuffer)
}

// sendNoop sends a record that changes nothing but the slave's stored seq.
func (s *slaveSession) sendNoop(seq uint64) {
	s.send(format.Record{Seq: seq, Type: format.Noop})
}

// sendRow sends the write or delete that makes the slave's row equal to row. It does
// not send the row's deadline.
func (s *slaveSession) sendRow(recordType format.RecordType, seq uint64, row binlog.Row) {
	record := format.Record{Seq: seq, Type: recordType, Command: format.CommandOf(row.Op()), Value: row.Visible()}
	if record.Command.IsPop() {
		record.Key = row.Key.Name() // A pop names only its queue.
	} else {
		s.keyBuffer = format.AppendKey(s.keyBuffer[:0], row.Key)
		record.Key = s.keyBuffer
	}
	s.send(record)
}

// sendDeadline sets or removes the deadline of a plain key on the slave, as a write
// to SSDB's expiry set.
//
// A deadline is sent right after its key, in COPY too, although the expiry set sorts
// much later. A sidecar requires COPY records to come in SSDB's key order, so it
// always gets a deadline as a SYNC record.
func (s *slaveSession) sendDeadline(recordType format.RecordType, row binlog.Row) {
	if s.isSidecar {
		recordType = format.Sync
	}
	s.keyBuffer = format.AppendMemberKey(s.keyBuffer[:0], expirySet, row.Key.Field())
	record := format.Record{Seq: s.seq, Type: recordType, Command: format.ZDel, Key: s.keyBuffer}
	if row.Deadline != 0 && row.Exists() {
		record.Command = format.ZSet
		record.Value = strconv.AppendInt(nil, row.Deadline, 10)
		s.mayHoldDeadlines = true
	}
	s.send(record)
}
