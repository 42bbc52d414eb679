package testkit

import (
	"net"
	"os/exec"
	"sync"
	"testing"
)

func TestAFreeAddressCanBeUsedWhileProcessesStart(t *testing.T) {
	var starter sync.WaitGroup
	t.Cleanup(starter.Wait)
	starter.Go(func() {
		for t.Context().Err() == nil {
			_ = exec.Command("true").Run() // Only the start of a process matters.
		}
	})

	seen := map[string]bool{}
	for range 10 * blockSize {
		addr := FreeAddr(t)
		if seen[addr] {
			t.Fatalf("%s was returned twice", addr)
		}
		seen[addr] = true

		listener, err := net.Listen("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
