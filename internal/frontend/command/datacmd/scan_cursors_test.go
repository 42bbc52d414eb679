package datacmd

import (
	"strings"
	"testing"
)

func TestCursorsAreBoundedAndOutlastOtherScans(t *testing.T) {
	const pages = 20_000
	var cursors Cursors
	position := scanPosition{after: strings.Repeat("k", 1000)}

	// A fast scan with many pages must not evict the cursor of a slow one.
	slow := cursors.save(scanPosition{after: "slow"})
	fast := cursors.save(position)
	for range pages {
		if _, found := cursors.load(fast); !found {
			t.Fatal("lost the newest cursor")
		}
		fast = cursors.save(position)
	}
	if got, found := cursors.load(slow); !found || got.after != "slow" {
		t.Errorf("the slow scan's position: %v, %v", got, found)
	}

	// Abandoned scans must not use up memory.
	for range pages {
		cursors.save(position)
	}
	kept := len(cursors.unused.newer) + len(cursors.unused.older) + len(cursors.used.newer) + len(cursors.used.older)
	if kept*len(position.after) > 4*cursorGenerationBytes {
		t.Errorf("%d cursors are kept", kept)
	}
}
