//go:build !race

// goleveldb ends an interrupted CompactRange by sending on a closed channel and
// recovering, which the race detector reports.

package server

import (
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

func TestStopDoesNotWaitForCompact(t *testing.T) {
	r := new(rig)
	r.Grace = time.Millisecond
	r.engine.Store.CompactionSpeed = 100 // hours, for this value
	p := r.start(t).native()
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise) // it never fails
	p.do("set", "k", string(noise))
	p.send(words("compact"))
	eventually(t, "the write buffer is a table", func() bool {
		size, _ := r.store.DiskSize(nil, binlog.EndKey())
		return size > 0
	})
	var stopped atomic.Bool
	go func() {
		r.stop()
		stopped.Store(true)
	}()
	eventually(t, "the server and the store are closed", stopped.Load)
}
