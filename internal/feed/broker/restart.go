package broker

import (
	"context"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/diskspace"
)

const (
	healthCheckInterval = 500 * time.Millisecond
	// maxRestartBackoff is the longest pause between two restarts.
	maxRestartBackoff = 30 * time.Second
	// minFreeSpace is the size of one of the blocks in which JetStream stores a stream.
	minFreeSpace = 8 << 20
)

// restartAfterDiskFaults watches the server until ctx ends. After a disk fault, it
// waits until the disk accepts writes again, and then restarts the server.
//
// JetStream does not recover from such a fault by itself. It either shuts down, or
// refuses all further writes to the stream.
func (b *Broker) restartAfterDiskFaults(ctx context.Context) {
	var lastRestart time.Time
	backoff := healthCheckInterval
	faultLogged := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(healthCheckInterval):
		}

		s := b.current.Load()
		healthy := s.JetStreamEnabled() && !s.log.diskFailed.Load()
		if healthy || time.Since(lastRestart) < backoff {
			continue
		}
		if err := diskspace.Probe(b.options.StoreDir, minFreeSpace); err != nil {
			if !faultLogged {
				b.log.Error("the embedded broker cannot store messages: "+
					"free space or repair the disk, and it recovers by itself", "error", err)
			}
			faultLogged = true
			continue
		}

		backoff = nextBackoff(backoff, time.Since(lastRestart))
		s.close()
		lastRestart = time.Now()
		faultLogged = false
		if err := b.startServer(); err != nil {
			b.log.Error("the embedded broker has not recovered yet", "error", err)
		} else {
			b.log.Info("the embedded broker has started again after a disk fault")
		}
	}
}

// nextBackoff returns the least time between the coming restart and the one after it.
// That time doubles while restarts do not cure the fault, and starts over once the
// server has run for a while.
func nextBackoff(backoff, sinceLastRestart time.Duration) time.Duration {
	if sinceLastRestart > 2*maxRestartBackoff {
		return healthCheckInterval
	}
	return min(2*backoff, maxRestartBackoff)
}
