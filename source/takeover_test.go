package source

import (
	"context"
	"errors"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// emptyStore panics if it is read or made to lead.
type emptyStore struct {
	Log
	Leader
}

func (emptyStore) Watch() (State, <-chan struct{}) { return State{}, nil }

func TestTakeoverWithoutABrokerIsGivenUp(t *testing.T) {
	feed := "nats://" + testkit.FreeAddr(t) + "/main"
	s, err := New(Config{Feed: feed, Log: emptyStore{}, Leader: emptyStore{}, Takeover: true})
	if err != nil {
		t.Fatal(err)
	}
	s.takeoverTimeout = retryInterval
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	if err := s.Run(ctx); !errors.As(err, new(*FencedError)) {
		t.Fatalf("Run returned %v, want a FencedError", err)
	}
	s.WaitReplicas(ctx, binlog.Position{}, 1)
	if ctx.Err() != nil {
		t.Error("a wait for replicas outlives the source")
	}
}
