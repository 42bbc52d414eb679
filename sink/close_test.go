package sink

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// emptyTarget has no checkpoint. It closes loaded when a sink asks for one, and
// panics if it is given a batch.
type emptyTarget struct {
	Target
	loaded chan struct{}
}

func (t emptyTarget) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	close(t.loaded)
	return binlog.Checkpoint{}, nil
}

// newUnconnectedSink returns a sink that keeps trying to reach a broker that does
// not exist, and a channel that is closed once Run has begun.
func newUnconnectedSink(t *testing.T) (*Sink, <-chan struct{}) {
	t.Helper()
	target := emptyTarget{loaded: make(chan struct{})}
	s, err := New(Config{Feed: "nats://" + testkit.FreeAddr(t) + "/main", Target: target})
	if err != nil {
		t.Fatal(err)
	}
	return s, target.loaded
}

func closeTwice(t *testing.T, s *Sink) {
	t.Helper()
	for range 2 {
		if err := s.Close(); err != nil {
			t.Errorf("Close returned %v", err)
		}
		if !s.conn.NATS.IsClosed() {
			t.Error("the connection is open after Close")
		}
	}
}

func TestCloseBeforeRun(t *testing.T) {
	s, _ := newUnconnectedSink(t)
	closeTwice(t, s)
	if err := s.Run(t.Context()); err != nil {
		t.Errorf("Run returned %v after Close", err)
	}
}

func TestCloseEndsRun(t *testing.T) {
	s, running := newUnconnectedSink(t)
	result := make(chan error, 1)
	go func() { result <- s.Run(t.Context()) }()
	<-running

	closeTwice(t, s)
	if err := <-result; err != nil {
		t.Errorf("Run returned %v", err)
	}
}

func TestCloseAfterRun(t *testing.T) {
	s, _ := newUnconnectedSink(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Run(ctx); err != nil {
		t.Errorf("Run returned %v", err)
	}
	if !s.conn.NATS.IsClosed() {
		t.Error("the connection is open after Run")
	}
	closeTwice(t, s)
}

func TestCloseEndsCatchup(t *testing.T) {
	s, _ := newUnconnectedSink(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()

	// The delay lets the first Catchup begin to wait.
	time.AfterFunc(20*time.Millisecond, func() { _ = s.Close() })
	if err := s.Catchup(ctx); !errors.Is(err, errClosed) {
		t.Errorf("Catchup returned %v during Close", err)
	}
	if err := s.Catchup(ctx); !errors.Is(err, errClosed) {
		t.Errorf("Catchup returned %v after Close", err)
	}
}
