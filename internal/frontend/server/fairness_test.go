// These tests check that clients that use a lot of memory, or write a lot, do not
// harm the others.

package server

import (
	"context"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestSteadyReadersAreNotEvictedWithStalledOnes(t *testing.T) {
	const (
		valueSize      = 12 << 20
		readSize       = 64 << 10
		bytesPerSecond = 3 << 20
	)
	ts := startWithSmallBudget(t, shortStallTimeout)
	ts.dialRESP().script("SET k " + strings.Repeat("v", valueSize) + " => +OK")

	// These clients ask for the value and never read it.
	for range 8 {
		ts.dialRESP().send(words("GET k"))
	}
	eventually(t, "some wait for memory", func() bool { return ts.server.Stats().Memory.Waiting > 0 })

	// These clients read it slowly but steadily, and must get all of it.
	var readers sync.WaitGroup
	for range 6 {
		client := ts.dialRESP()
		client.send(words("GET k"))
		readers.Go(func() {
			pace := time.NewTicker(time.Second * readSize / bytesPerSecond)
			defer pace.Stop()
			for read := 0; read < valueSize; read += readSize {
				if _, err := io.CopyN(io.Discard, client, readSize); err != nil {
					t.Errorf("a steady reader was cut off after %d bytes: %v", read, err)
					return
				}
				<-pace.C
			}
		})
	}
	readers.Wait()
}

func TestSmallRequestsThatWriteMuchWaitForTheLargeWriteSlot(t *testing.T) {
	ts := startServer(t)
	client := ts.dialRESP()
	large := strings.Repeat("v", 300<<10)
	for _, key := range words("a b c") {
		client.script("SET " + key + " " + large + " => +OK")
	}
	ts.dialNative().fill("qpush q", 20_000, numberedItem)
	ts.dialNative().fill("multi_hset "+strings.Repeat("h", 250), 3000, numberedPair)

	// Each of these requests is short, but makes the engine write many bytes.
	scripts := []string{
		"INCR n => :1\nSETBIT bits 8000000 1 => :0\nINCR n => :2",
		"APPEND a x => :" + strconv.Itoa(len(large)+1),
		"SETBIT b 0 0 => :0",
		"EXPIRE c 1000 => :1",
		"LTRIM q 0 0 => +OK\nLLEN q => :1",
		"DEL " + strings.Repeat("h", 250) + " => :1",
		"MULTI => +OK\nINCR m => +QUEUED\nSETBIT more 8000000 1 => +QUEUED\nEXEC => [:1 :0]",
	}
	for _, script := range scripts {
		// The test holds the slot itself, so the script must not be able to write.
		must(t, ts.server.memory.BeginWrite(context.Background(), 0))
		before := ts.store.State().Position.Seq
		largeWriter := ts.dialRESP()
		done := make(chan struct{})
		go func() {
			defer close(done)
			largeWriter.script(script)
		}()

		// Each small write queues behind whatever has reached the engine's writer. So if
		// the script got that far, the position moves by more than the small writes.
		const rounds = 20
		for range rounds {
			time.Sleep(2 * time.Millisecond)
			client.script("SET small 1 => +OK")
		}
		if ts.store.State().Position.Seq != before+rounds {
			t.Errorf("%.30q wrote while another write held the slot", script)
		}
		ts.server.memory.EndWrite()
		<-done
	}
}

// BenchmarkLongTrim measures how long an LTRIM of a million items holds the engine's
// writer. Run it with -benchtime 1x.
func BenchmarkLongTrim(b *testing.B) {
	ts := startServer(b)
	for b.Loop() {
		b.StopTimer()
		ts.dialNative().fill("qpush q", 1_000_000, numberedItem)
		b.StartTimer()
		ts.dialRESP().script("LTRIM q 0 10 => +OK")
	}
}
