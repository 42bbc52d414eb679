package source

import (
	"context"
	"errors"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// newUnconnectedSource returns a source that keeps trying to reach a broker that does not exist.
func newUnconnectedSource(t *testing.T) *Source {
	t.Helper()
	s, err := New(Config{Feed: "nats://" + testkit.FreeAddr(t) + "/main", Log: emptyStore{}})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func closeTwice(t *testing.T, s *Source) {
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
	s := newUnconnectedSource(t)
	closeTwice(t, s)

	<-s.Ready()
	if err := s.WaitPublished(t.Context(), binlog.Position{Epoch: 1, Seq: 1}); !errors.Is(err, errStopped) {
		t.Errorf("WaitPublished returned %v after Close", err)
	}
	if err := s.Run(t.Context()); err != nil {
		t.Errorf("Run returned %v after Close", err)
	}
}

func TestCloseEndsRun(t *testing.T) {
	s := newUnconnectedSource(t)
	result := make(chan error, 1)
	go func() { result <- s.Run(t.Context()) }()
	<-s.Ready()

	closeTwice(t, s)
	if err := <-result; err != nil {
		t.Errorf("Run returned %v", err)
	}
}

func TestCloseAfterRun(t *testing.T) {
	s := newUnconnectedSource(t)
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
