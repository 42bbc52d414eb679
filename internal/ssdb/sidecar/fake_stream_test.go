package sidecar

import (
	"net"
	"sort"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

const (
	// A fakeStream takes stepsPerWrite steps between two writes to its socket.
	stepsPerWrite = 20
	// An idle fakeStream sleeps for idleSleep, and sends a noop every sleepsPerNoop times.
	idleSleep     = 2 * time.Millisecond
	sleepsPerNoop = 50
)

// A fakeStream is the master's side of one sync140 connection. It makes the same
// mistakes as a real SSDB.
type fakeStream struct {
	*fakeSSDB
	// seq and cursor are how far the log and the COPY have been sent.
	seq    uint64
	cursor string
	inCopy bool
	// stopped says that only noops follow, as after OUT_OF_SYNC.
	stopped bool
	out     []byte
}

// stream serves a sync140 request until the connection is closed.
func (f *fakeSSDB) stream(conn net.Conn, seq uint64, cursor string) {
	s := &fakeStream{fakeSSDB: f, seq: seq, cursor: cursor, inCopy: seq == 0 || cursor != ""}
	f.withLock(func() {
		f.streamConn = conn
		f.attached++
		s.begin()
	})

	sleeps := 0
	for {
		var open, sendNoops bool
		f.withLock(func() {
			sendNoops = !f.noNoops
			for range stepsPerWrite {
				// A test's onCopy may close the connection in any step.
				open = f.conns[conn]
				if open && !s.stopped {
					s.sendChange()
					s.sendCopyRow()
				}
			}
		})

		if len(s.out) == 0 {
			sleeps++
			if sendNoops && sleeps%sleepsPerNoop == 0 {
				s.send(format.Noop, format.None, "", "noop")
			}
			time.Sleep(idleSleep)
		}
		if _, err := conn.Write(s.out); err != nil || !open {
			return
		}
		s.out = nil
	}
}

// begin sends what a stream starts with.
func (s *fakeStream) begin() {
	trimmed := s.seq != 0 && len(s.log) > 0 && s.seq < s.log[0].Seq
	switch {
	case s.recording != nil:
		s.out = s.recording
		s.inCopy = false
		s.stopped = true
		s.seq = s.maxSeq
	case s.seq > s.maxSeq || trimmed:
		s.sendOutOfSync()
	case !s.inCopy:
		s.send(format.Copy, format.End, "", "copy_end")
	case s.cursor == "":
		s.send(format.Copy, format.Begin, "", "copy_begin")
	}
}

func (s *fakeStream) send(recordType format.RecordType, command format.Command, key, value string) {
	rec := format.Record{Seq: s.seq, Type: recordType, Command: command, Key: []byte(key)}
	s.out = protocol.AppendPacket(s.out, string(rec.AppendHead(nil)), value)
}

func (s *fakeStream) sendOutOfSync() {
	s.send(format.Control, format.None, format.OutOfSync, "")
	s.stopped = true
	s.inCopy = false
}

// sendChange sends at most one record from the log, with the row's current value.
//
// During a COPY it drops the records whose key sorts after the cursor. Like SSDB, it
// does so for a pop too, whose key is only a queue's name, and it does so before it
// looks for a gap in the log.
func (s *fakeStream) sendChange() {
	next := sort.Search(len(s.log), func(i int) bool { return s.log[i].Seq > s.seq })
	for _, rec := range s.log[next:] {
		if s.inCopy && string(rec.Key) > s.cursor {
			s.seq = rec.Seq
			continue
		}
		if rec.Seq != s.seq+1 {
			s.sendOutOfSync()
			return
		}

		// A write is skipped if its row has been deleted since, unless it is a queue's.
		s.seq = rec.Seq
		value, exists := s.rows[string(rec.Key)]
		if exists || !rec.Command.HasValue() || rec.Key[0] == 'q' {
			s.send(rec.Type, rec.Command, string(rec.Key), value)
		}
		return
	}
}

// copyCommands has the command with which a COPY sends a row, by the first byte of
// its stored key.
var copyCommands = map[byte]format.Command{'h': format.HSet, 'k': format.Set, 'q': format.QPushBack, 's': format.ZSet}

// sendCopyRow sends the next row of the COPY, or its end.
func (s *fakeStream) sendCopyRow() {
	if !s.inCopy {
		return
	}
	keys := s.keysAfter("", s.cursor, 1)
	if len(keys) == 0 {
		s.inCopy = false
		s.send(format.Copy, format.End, "", "copy_end")
		return
	}

	s.cursor = keys[0]
	s.send(format.Copy, copyCommands[s.cursor[0]], s.cursor, s.rows[s.cursor])
	if s.onCopy != nil {
		s.onCopy(s.cursor)
	}
}
