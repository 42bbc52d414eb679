package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// Random commands write to an overlay, and a third of them are rolled back. After each one, the
// overlay must agree with a map.
func TestOverlayFindsTheLatestWriteAfterRollbacks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var o overlay
	want := map[string]string{}
	for command := range 300 {
		before := len(o.entries)
		written := map[string]string{}
		o.coalescing = true
		o.coalesceFrom = before
		for i := range random.IntN(200) {
			key := fmt.Sprint(random.IntN(3000))
			value := fmt.Sprint(command, i)
			written[key] = value
			if random.IntN(2) == 0 {
				o.put([]byte(key), []byte(value))
			} else {
				o.update([]byte(key), []byte(value))
			}
		}

		failed := random.IntN(3) == 0
		if failed {
			o.truncate(before)
		}
		for key, value := range written {
			if !failed {
				want[key] = value
			}
			got := ""
			if write := o.find([]byte(key)); write != nil {
				got = string(write.value)
			}
			if got != want[key] {
				t.Fatalf("after command %d, key %s has %q, want %q", command, key, got, want[key])
			}
		}
	}
}
