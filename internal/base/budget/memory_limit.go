package budget

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// MaintainMemoryLimit has the collector keep the process within target bytes, until ctx
// ends. A large write leaves many times its size in garbage, which would
// otherwise pile up in proportion to the heap. If what is in use outgrows target,
// the limit follows it, since a fixed one would have the collector run nonstop.
//
// It changes a setting of the whole process, so only a main package calls it.
func MaintainMemoryLimit(ctx context.Context, target int64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	var current int64
	for {
		metrics.Read(samples)
		inUse := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
		if limit := heapLimit(target, inUse); limit != current {
			current = limit
			debug.SetMemoryLimit(limit)
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// heapLimit leaves room for garbage of at least a fifth of what is in use.
func heapLimit(target, inUse int64) int64 { return max(target, inUse+inUse/5) }
