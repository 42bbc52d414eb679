// This test checks that the shares of open files never add up to more than the limit,
// and that clients get at least an eighth of it.

package openfiles

import "testing"

func TestSharesFitTheLimit(t *testing.T) {
	for _, limit := range []int{256, 1024, 4096, 65536, unlimited} {
		tables := Tables(limit, 0)
		clients := Clients(limit, tables)
		sum := tables + clients + HTTP(limit) + broker(limit) + OverflowConnections + otherFiles
		if sum > limit || clients < limit/8 {
			t.Errorf("of %d files, clients get %d and all together %d", limit, clients, sum)
		}
	}
}
