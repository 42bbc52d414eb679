//go:build !race

// This file tests that a running compact command does not delay a shutdown.
//
// It is left out under the race detector. goleveldb ends an interrupted CompactRange
// by sending on a closed channel and recovering, and the detector reports that.

package server

import (
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

func TestStopDoesNotWaitForCompact(t *testing.T) {
	ts := new(testServer)
	ts.Grace = time.Millisecond
	ts.engineOptions.Store.CompactionSpeed = 100 // At this speed, compacting the value takes hours.
	ts.start(t)
	client := ts.dialNative()
	incompressible := make([]byte, 1<<20)
	_, _ = rand.Read(incompressible) // This never fails.
	client.do("set", "k", string(incompressible))
	client.send(words("compact"))
	eventually(t, "the write buffer has been flushed to a table", func() bool {
		size, _ := ts.store.DiskSize(nil, binlog.EndKey())
		return size > 0
	})

	var stopped atomic.Bool
	go func() {
		ts.stop()
		stopped.Store(true)
	}()
	eventually(t, "the server and the store are closed", stopped.Load)
}
