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

func TestSteadyReadersOutliveStalledOnes(t *testing.T) {
	const size, piece, speed = 12 << 20, 64 << 10, 3 << 20
	r := startWithSmallBudget(t, brisk)
	r.resp().script("SET k " + strings.Repeat("v", size) + " => +OK")
	for range 8 {
		r.resp().send(words("GET k"))
	}
	eventually(t, "some wait for memory", func() bool { return r.server.Stats().Memory.Waiting > 0 })
	var readers sync.WaitGroup
	for range 6 {
		p := r.resp()
		p.send(words("GET k"))
		readers.Go(func() {
			pace := time.NewTicker(time.Second * piece / speed)
			defer pace.Stop()
			for read := 0; read < size; read += piece {
				if _, err := io.CopyN(io.Discard, p, piece); err != nil {
					t.Errorf("a steady reader was cut off after %d bytes: %v", read, err)
					return
				}
				<-pace.C
			}
		})
	}
	readers.Wait()
}

func TestSmallRequestsThatWriteMuchWaitForTheTurn(t *testing.T) {
	r := start(t)
	p := r.resp()
	large := strings.Repeat("v", 300<<10)
	for _, key := range words("a b c") {
		p.script("SET " + key + " " + large + " => +OK")
	}
	r.native().fill("qpush q", 20_000, single)
	r.native().fill("multi_hset "+strings.Repeat("h", 250), 3000, numbered)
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
		must(t, r.server.memory.BeginWrite(context.Background(), 0))
		before := r.store.State().Position.Seq
		client := r.resp()
		done := make(chan struct{})
		go func() {
			defer close(done)
			client.script(script)
		}()
		// Each round passes through the writer, behind whatever has reached it.
		const rounds = 20
		for range rounds {
			time.Sleep(2 * time.Millisecond)
			p.script("SET small 1 => +OK")
		}
		if r.store.State().Position.Seq != before+rounds {
			t.Errorf("%.30q wrote while another had the turn", script)
		}
		r.server.memory.EndWrite()
		<-done
	}
}

// BenchmarkLongTrim gives the time for which LTRIM of a million items holds the
// writer. Run it with -benchtime 1x.
func BenchmarkLongTrim(b *testing.B) {
	r := start(b)
	for b.Loop() {
		b.StopTimer()
		r.native().fill("qpush q", 1_000_000, single)
		b.StartTimer()
		r.resp().script("LTRIM q 0 10 => +OK")
	}
}
