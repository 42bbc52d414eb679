package testkit

import (
	"runtime"
	"testing"
)

// LiveHeap returns the bytes in use after a garbage collection. It also counts all
// that was allocated while that collection ran, even if it is garbage already.
func LiveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// RequireHeapGrowthWithin fails the test if the process holds over limit bytes more
// than before, which is an earlier result of LiveHeap.
//
// One reading can be far too high during a burst of short-lived allocations. So memory
// counts as held only if it survives several collections in a row.
func RequireHeapGrowthWithin(t testing.TB, before, limit int64) {
	t.Helper()
	const collections = 4
	var grown int64
	for range collections {
		grown = LiveHeap() - before
		if grown <= limit {
			return
		}
	}
	t.Fatalf("the heap has grown by %d MiB, and the limit is %d MiB", grown>>20, limit>>20)
}
