// These tests check which waiters a Broadcast or a Wakeup wakes, and how often.

package notify

import "testing"

func isReady(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestBroadcastWakesOnlyThoseWhoWaitedBefore(t *testing.T) {
	var b Broadcast
	b.Notify()
	first := b.Changed()
	second := b.Changed()
	if isReady(first) {
		t.Fatal("a waiter was woken by an earlier change")
	}
	b.Notify()
	if !isReady(first) || !isReady(second) {
		t.Error("a waiter was not woken")
	}
	if isReady(b.Changed()) {
		t.Error("a new waiter was woken by an earlier change")
	}
}

func TestPendingWakeupsCountAsOne(t *testing.T) {
	w := NewWakeup()
	w.Notify()
	w.Notify()
	if !isReady(w) {
		t.Fatal("the wake-up was lost")
	}
	if isReady(w) {
		t.Error("two wake-ups were pending")
	}
}
