package sidecar

import (
	"fmt"
	"maps"
	"net"
	"sort"
	"sync"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// A fake serves a model on a socket. Its sync140 has SSDB's faults, and lets a
// test act at an exact place in COPY.
type fakeSSDB struct {
	addr string

	mu sync.Mutex
	*fakeData
	password string
	// onCopy is called under mu after each row of COPY.
	onCopy func(key string)
	// onRequest is called under mu before each ordinary request.
	onRequest func(request []string)
	// recording, if set, is sent in place of the stream.
	recording []byte
	conns     map[net.Conn]bool
	attached  int
	// streamConn is the newest sync140 connection, and silent has those on which
	// nothing arrives any more.
	streamConn net.Conn
	silent     map[net.Conn]bool
	noNoops    bool
	// calls counts each command, as one process does. A connection stays with the
	// counts that it began with.
	calls map[string]int
}

func startFakeSSDB(t testing.TB) *fakeSSDB {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &fakeSSDB{addr: ln.Addr().String(), fakeData: newFakeData(), conns: map[net.Conn]bool{}, calls: map[string]int{}}
	var accept, serve sync.WaitGroup
	accept.Go(func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			f.withLock(func() { f.conns[conn] = true })
			serve.Go(func() { f.serve(conn) })
		}
	})
	t.Cleanup(func() {
		ln.Close()
		accept.Wait()
		f.withLock(f.closeConnections)
		serve.Wait()
	})
	return f
}

func (f *fakeSSDB) withLock(fn func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn()
}

func (f *fakeSSDB) closeConnections() {
	for conn := range f.conns {
		conn.Close()
	}
	clear(f.conns)
}

func (f *fakeSSDB) closeStream() {
	f.streamConn.Close()
	delete(f.conns, f.streamConn)
}

func (f *fakeSSDB) silenceConnections() { f.silent = maps.Clone(f.conns) }

func (f *fakeSSDB) timesAttached() (n int) {
	f.withLock(func() { n = f.attached })
	return n
}

// runUnlogged runs requests that leave no record in the log.
func (f *fakeSSDB) runUnlogged(lines ...string) {
	f.noLog = true
	f.run(splitRequests(lines...)...)
	f.noLog = false
}

// callBlocks returns the blocks of info that count calls.
func callBlocks(calls map[string]int) (blocks []string) {
	total := 0
	for name, n := range calls {
		total += n
		blocks = append(blocks, "cmd."+name, fmt.Sprintf("calls: %d\ttime_wait: 0\ttime_proc: 0", n))
	}
	return append(blocks, "total_calls", fmt.Sprint(total))
}

func (f *fakeSSDB) run(requests ...[]string) {
	for _, r := range requests {
		f.do(r)
	}
}

func (f *fakeSSDB) serve(conn net.Conn) {
	defer conn.Close()
	in := protocol.NewClient(conn)
	known := false
	var calls map[string]int
	f.withLock(func() { calls = f.calls })
	for {
		packet, err := in.ReceiveReply()
		if err != nil {
			return
		}
		request := append([]string{packet.Status}, packet.Values...)
		if request[0] == "sync140" {
			f.stream(conn, uint64(leadingInteger(request[1])), request[2])
			return
		}
		f.withLock(func() {
			switch {
			case f.silent[conn]:
			case request[0] == "auth":
				known = request[1] == f.password
				in.Send(map[bool]string{true: "ok", false: "error"}[known])
			case f.password != "" && !known:
				in.Send("noauth", "authentication required.")
			default:
				if f.onRequest != nil {
					f.onRequest(request)
				}
				reply := f.do(request)
				if request[0] == "info" {
					reply = append(reply, callBlocks(calls)...)
				}
				calls[request[0]]++
				in.Send(reply...)
			}
		})
		if in.Flush() != nil {
			return
		}
	}
}

type fakeStream struct {
	*fakeSSDB
	seq             uint64
	cursor          string
	inCopy, stopped bool
	out             []byte
}

func (s *fakeStream) send(t format.RecordType, c format.Command, key, value string) {
	head := format.Record{Seq: s.seq, Type: t, Command: c, Key: []byte(key)}.AppendHead(nil)
	s.out = protocol.AppendPacket(s.out, string(head), value)
}

func (f *fakeSSDB) stream(conn net.Conn, seq uint64, cursor string) {
	s := &fakeStream{fakeSSDB: f, seq: seq, cursor: cursor, inCopy: seq == 0 || cursor != ""}
	f.withLock(func() {
		f.streamConn = conn
		switch f.attached++; {
		case f.recording != nil:
			s.out = f.recording
			s.inCopy = false
			s.stopped = true
			s.seq = f.maxSeq
		case seq > f.maxSeq || seq != 0 && len(f.log) > 0 && seq < f.log[0].Seq:
			s.sendOutOfSync()
		case !s.inCopy:
			s.send(format.Copy, format.End, "", "copy_end")
		case cursor == "":
			s.send(format.Copy, format.Begin, "", "copy_begin")
		}
	})
	for idle := 0; ; s.out = nil {
		open := false
		noops := true
		f.withLock(func() {
			noops = !f.noNoops
			for range 20 {
				if open = f.conns[conn]; open && !s.stopped {
					s.sendChange()
					s.sendCopyRow()
				}
			}
		})
		if len(s.out) == 0 {
			idle++
			if noops && idle%50 == 0 {
				s.send(format.Noop, format.None, "", "noop")
			}
			time.Sleep(2 * time.Millisecond)
		}
		if _, err := conn.Write(s.out); err != nil || !open {
			return
		}
	}
}

func (s *fakeStream) sendOutOfSync() {
	s.send(format.Control, format.None, format.OutOfSync, "")
	s.stopped = true
	s.inCopy = false
}

// sendChange sends at most one record. During COPY it drops those whose key is past
// the cursor, a pop's bare name too, and does so before it looks for a gap.
func (s *fakeStream) sendChange() {
	for _, r := range s.log[sort.Search(len(s.log), func(i int) bool { return s.log[i].Seq > s.seq }):] {
		if s.inCopy && string(r.Key) > s.cursor {
			s.seq = r.Seq
			continue
		}
		if r.Seq != s.seq+1 {
			s.sendOutOfSync()
			return
		}
		s.seq = r.Seq
		if value, ok := s.rows[string(r.Key)]; ok || !r.Command.HasValue() || r.Key[0] == 'q' {
			s.send(r.Type, r.Command, string(r.Key), value)
		}
		return
	}
}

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
	command := map[byte]format.Command{'h': format.HSet, 'k': format.Set, 'q': format.QPushBack, 's': format.ZSet}[s.cursor[0]]
	s.send(format.Copy, command, s.cursor, s.rows[s.cursor])
	if s.onCopy != nil {
		s.onCopy(s.cursor)
	}
}

// afterCopying calls fn when COPY has first sent key.
func (f *fakeSSDB) afterCopying(key string, fn func()) {
	f.withLock(func() {
		f.onCopy = func(copied string) {
			if copied == key {
				f.onCopy = nil
				fn()
			}
		}
	})
}
