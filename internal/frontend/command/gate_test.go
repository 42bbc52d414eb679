package command

import (
	"testing"
	"time"
)

func TestCachedReadsPassAFullGate(t *testing.T) {
	e := newExecutor(t, Options{})
	answer(e, "127.0.0.1:1", true, "SET k v")
	const narrowest = 4
	for range narrowest {
		e.gate.Acquire(func() {})
	}
	got := make(chan string, 1)
	go func() { got <- answer(e, "127.0.0.1:1", true, "GET k") }()
	select {
	case reply := <-got:
		if reply != "$1\r\nv\r\n" {
			t.Errorf("got %q", reply)
		}
	case <-time.After(10 * time.Second):
		t.Error("a cached value waits for the reads that are in the store")
		e.gate.Release()
		<-got
	}
}
