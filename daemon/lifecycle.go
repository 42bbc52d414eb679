package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// lifecycle remembers what a node has opened and started, and stops it all in reverse order.
// It also records the first failure of a goroutine that the node cannot do without.
type lifecycle struct {
	// closers grows only during Start.
	closers   []func() error
	closeOnce sync.Once
	closeErr  error

	// failed is closed once failure is set.
	failed   chan struct{}
	failure  error
	failOnce sync.Once
}

func newLifecycle() *lifecycle { return &lifecycle{failed: make(chan struct{})} }

// onClose adds a step to close. It runs before the steps that were added earlier.
func (l *lifecycle) onClose(closer func() error) { l.closers = append(l.closers, closer) }

// spawn runs work in a goroutine until close reaches it. If work fails, the node has failed.
func (l *lifecycle) spawn(work func(context.Context) error) {
	running := startTask(func(ctx context.Context) error {
		err := work(ctx)
		if err != nil {
			l.failOnce.Do(func() {
				l.failure = err
				close(l.failed)
			})
		}
		return err
	})
	l.onClose(running.stop)
}

// await waits until a step of the start is done. It is not an error if the deadline comes
// first, because a node must start even while its broker cannot be reached.
func (l *lifecycle) await(ctx context.Context, done <-chan struct{}, deadline time.Time) error {
	select {
	case <-done:
	case <-time.After(time.Until(deadline)):
	case <-l.failed:
		return l.failure
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

func (l *lifecycle) close() error {
	l.closeOnce.Do(func() {
		for _, closer := range slices.Backward(l.closers) {
			l.closeErr = errors.Join(l.closeErr, closer())
		}
	})
	return l.closeErr
}
