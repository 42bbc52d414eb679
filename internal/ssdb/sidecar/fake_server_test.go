package sidecar

import (
	"fmt"
	"maps"
	"net"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// A fakeSSDB serves a fakeData on a socket. Its stream has the faults of a real
// SSDB's, and it lets a test act at an exact point of a COPY or a check.
type fakeSSDB struct {
	addr string

	// mu guards the fields below. Tests take it with withLock. Of the methods that
	// tests call, only timesAttached, currentSeq and afterCopying take it themselves.
	mu sync.Mutex
	*fakeData
	password string
	// onCopy is called under mu after each row of a COPY, with its stored key.
	onCopy func(key string)
	// onRequest is called under mu before each ordinary request.
	onRequest func(request []string)
	// recording, if set, is sent in place of the stream.
	recording []byte
	// noNoops keeps an idle stream from sending noops.
	noNoops bool

	conns map[net.Conn]bool
	// silent has the connections whose requests are no longer answered.
	silent map[net.Conn]bool
	// attached counts the streams that have been opened, and streamConn is the newest.
	attached   int
	streamConn net.Conn
	// calls counts the requests by command, as an SSDB process does. A connection keeps
	// the map that it began with, so a new map makes new connections reach another process.
	calls map[string]int
}

func startFakeSSDB(t testing.TB) *fakeSSDB {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &fakeSSDB{
		addr:     listener.Addr().String(),
		fakeData: newFakeData(),
		conns:    map[net.Conn]bool{},
		calls:    map[string]int{},
	}

	var accepting, serving sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			f.withLock(func() { f.conns[conn] = true })
			serving.Go(func() { f.serve(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		f.withLock(f.closeConnections)
		serving.Wait()
	})
	return f
}

// startFakeSSDBWith makes the test parallel, and starts a fake that has run the
// given requests.
func startFakeSSDBWith(t *testing.T, lines ...string) *fakeSSDB {
	t.Parallel()
	f := startFakeSSDB(t)
	f.withLock(func() { f.run(lines...) })
	return f
}

func (f *fakeSSDB) withLock(fn func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn()
}

// closeConnections closes every connection, which to the sidecar looks like a restart.
func (f *fakeSSDB) closeConnections() {
	for conn := range f.conns {
		conn.Close()
	}
	clear(f.conns)
}

// closeStream closes only the newest stream, so the sidecar's restartDetector survives.
func (f *fakeSSDB) closeStream() {
	f.streamConn.Close()
	delete(f.conns, f.streamConn)
}

// silenceConnections stops answering on the connections that are open now.
func (f *fakeSSDB) silenceConnections() { f.silent = maps.Clone(f.conns) }

func (f *fakeSSDB) timesAttached() (n int) {
	f.withLock(func() { n = f.attached })
	return n
}

func (f *fakeSSDB) currentSeq() (seq uint64) {
	f.withLock(func() { seq = f.maxSeq })
	return seq
}

// afterCopying has fn called once, under the lock, when a COPY has sent the stored key.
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

// run runs requests. Each is a line of words, such as "set a 1".
func (f *fakeSSDB) run(lines ...string) {
	for _, request := range splitRequests(lines...) {
		f.do(request)
	}
}

// runUnlogged is run, but leaves no record in the log.
func (f *fakeSSDB) runUnlogged(lines ...string) {
	f.noLog = true
	f.run(lines...)
	f.noLog = false
}

// serve answers the requests of one connection, until that ends or becomes a stream.
func (f *fakeSSDB) serve(conn net.Conn) {
	defer conn.Close()
	var calls map[string]int
	f.withLock(func() { calls = f.calls })

	// Requests and replies have the same encoding, so a client can play the server.
	peer := protocol.NewClient(conn)
	authenticated := false
	for {
		packet, err := peer.ReceiveReply()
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
			case request[0] == "auth" && request[1] == f.password:
				authenticated = true
				peer.Send("ok")
			case request[0] == "auth":
				authenticated = false
				peer.Send("error")
			case f.password != "" && !authenticated:
				peer.Send("noauth", "authentication required.")
			default:
				peer.Send(f.answer(request, calls)...)
			}
		})
		if peer.Flush() != nil {
			return
		}
	}
}

// answer runs an ordinary request, and counts it in calls.
func (f *fakeSSDB) answer(request []string, calls map[string]int) []string {
	if f.onRequest != nil {
		f.onRequest(request)
	}
	reply := f.do(request)
	if request[0] == "info" {
		reply = append(reply, callCountBlocks(calls)...)
	}
	calls[request[0]]++
	return reply
}

// callCountBlocks returns the part of a reply to `info cmd` that counts the requests.
func callCountBlocks(calls map[string]int) (blocks []string) {
	total := 0
	for name, n := range calls {
		total += n
		blocks = append(blocks, "cmd."+name, fmt.Sprintf("calls: %d\ttime_wait: 0\ttime_proc: 0", n))
	}
	return append(blocks, "total_calls", fmt.Sprint(total))
}
