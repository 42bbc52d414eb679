package broker

import (
	"context"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/diskspace"
)

const (
	lookEvery = 500 * time.Millisecond
	// maxPause spaces the restarts for a fault that they do not cure.
	maxPause = 30 * time.Second
	// room is one of a stream's blocks.
	room = 8 << 20
)

// revive starts the server again once a disk that has failed it takes writes.
// JetStream itself never recovers: it shuts down, or refuses the stream for good.
func (b *Broker) revive(ctx context.Context) {
	var restarted time.Time
	for pause, told := lookEvery, false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lookEvery):
		}
		s := b.current.Load()
		if s.JetStreamEnabled() && !s.log.stuck.Load() || time.Since(restarted) < pause {
			continue
		}
		if err := diskspace.Probe(b.options.StoreDir, room); err != nil {
			if !told {
				b.log.Error("the embedded broker cannot store messages: free space or mend the disk, and it recovers by itself", "error", err)
			}
			told = true
			continue
		}
		pause = min(2*pause, maxPause)
		if time.Since(restarted) > 2*maxPause {
			pause = lookEvery
		}
		s.close()
		restarted = time.Now()
		told = false
		if err := b.start(); err != nil {
			b.log.Error("the embedded broker has not recovered yet", "error", err)
		} else {
			b.log.Info("the embedded broker has started again after a disk fault")
		}
	}
}
