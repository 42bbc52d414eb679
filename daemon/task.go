package daemon

import "context"

// task is a goroutine that its owner ends and waits for.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set once done is closed
}

// startTask runs work with a context that only stop ends. Tasks do not inherit
// one, so that an owner can stop them in the order that it needs.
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

func (t *task) stop() error {
	t.cancel()
	<-t.done
	return t.err
}
