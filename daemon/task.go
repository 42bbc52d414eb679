package daemon

import "context"

// task is a goroutine that its owner can stop and wait for.
type task struct {
	cancel context.CancelFunc
	// done is closed when the goroutine has ended, and err is then its result.
	done chan struct{}
	err  error
}

// startTask runs work with a context that only stop cancels. A task does not inherit its
// owner's context, so that an owner of several tasks can stop them in the order that it needs.
func startTask(work func(context.Context) error) *task {
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel()
		t.err = work(ctx)
	}()
	return t
}

// startLoop is startTask for work that cannot fail.
func startLoop(work func(context.Context)) *task {
	return startTask(func(ctx context.Context) error {
		work(ctx)
		return nil
	})
}

// stop cancels the task, waits for it, and returns its result. It may be called repeatedly.
func (t *task) stop() error {
	t.cancel()
	<-t.done
	return t.err
}

// ended reports whether the goroutine has ended.
func (t *task) ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}
