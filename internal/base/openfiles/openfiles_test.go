package openfiles

import "testing"

func TestSharesFitTheLimit(t *testing.T) {
	for _, limit := range []int{256, 1024, 4096, 65536, unlimited} {
		tables := Tables(limit, 0)
		clients := Clients(limit, tables)
		if sum := tables + clients + HTTP(limit) + broker(limit) + OverflowConnections + otherFiles; sum > limit || clients < limit/8 {
			t.Errorf("of %d files, clients get %d and all together %d", limit, clients, sum)
		}
	}
}
