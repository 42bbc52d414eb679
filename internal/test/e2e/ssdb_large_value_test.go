package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// This test checks a value from SSDB that is larger than ssdbjet's own limit.

// SSDB's setbit makes values of up to 128 MiB, four times what a client may send to ssdbjet. Such a value
// must stay usable after an import, and after it has passed through a sidecar.
func TestValueAboveTheLimitFromSSDBStaysUsable(t *testing.T) {
	t.Parallel()
	const size = spec.MaxValue + 2
	bitmap := strings.Repeat("\x00", size-1) + "\x01"
	lastBit := fmt.Sprint(8*size - 1)
	imported := newNode(t)
	report := mustRun(t, "import", "ssdb", testkit.SSDBFolder(t, map[string]string{"kbitmap": bitmap}),
		"--dir", imported.dir, "--json")
	if !strings.Contains(report, `bitmap\" has a value above 32 MiB`) {
		t.Errorf("the import does not name the value: %s", report)
	}

	imported.start()
	imported.want("1", "getbit", "bitmap", lastBit)
	imported.want("0", "getbit", "bitmap", fmt.Sprint(8*size+7))
	imported.want("1", "countbit", "bitmap")
	imported.want("\x01", "substr", "bitmap", fmt.Sprint(size-1), "1")
	if imported.do("get", "bitmap") != bitmap {
		t.Error("get gives another value")
	}

	sidecar := startNode(t, "--upstream", "ssdb://"+imported.addr)
	sidecar.awaitFollowing(sink.Sync, "")
	if summary := mustRun(t, "promote", "--addr", sidecar.addr); !strings.Contains(summary, `"bitmap"`) {
		t.Errorf("promote does not name the value: %s", summary)
	}

	beyond := fmt.Sprint(8 * size)
	sidecar.want("0", "setbit", "bitmap", beyond, "1")
	sidecar.want("1", "getbit", "bitmap", beyond)
	if _, err := sidecar.try("setbit", "bitmap", fmt.Sprint(1<<30+8), "1"); err == nil {
		t.Error("the value grew beyond what SSDB can hold")
	}
}
