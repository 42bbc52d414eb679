// Package notify has the two ways in which one goroutine wakes another. Both
// give the waiter a channel, so that it can also wait for a context or a timer.
package notify

// Broadcast wakes every goroutine that waits for some state to change. The zero
// value is ready to use.
//
// A Broadcast has no lock of its own. Call its methods under the lock that guards
// the state. A waiter that reads the state and calls Changed under that lock
// cannot miss a change.
type Broadcast struct{ changed chan struct{} }

// Changed returns a channel that the next Notify closes.
func (b *Broadcast) Changed() <-chan struct{} {
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	return b.changed
}

// Notify wakes every waiter. It allocates nothing, so it is cheap while nobody waits.
func (b *Broadcast) Notify() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// Wakeup tells one goroutine that it has work. That goroutine receives from the
// channel. A wake-up that is sent while it is busy stays pending, and several
// pending wake-ups count as one.
type Wakeup chan struct{}

// NewWakeup returns a Wakeup with nothing pending.
func NewWakeup() Wakeup { return make(Wakeup, 1) }

// Notify wakes the goroutine. It never blocks, and any goroutine may call it.
func (w Wakeup) Notify() {
	select {
	case w <- struct{}{}:
	default:
	}
}
