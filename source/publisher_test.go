package source

import (
	"context"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// interruptingStore counts the calls of StepDown. While it leads, each Watch calls interrupt.
type interruptingStore struct {
	emptyStore
	interrupt func()
	leading   bool
	stepDowns int
}

func (s *interruptingStore) Watch() (State, <-chan struct{}) {
	if s.leading {
		s.interrupt()
	}
	return State{}, nil
}

func (s *interruptingStore) Lead(Term) error {
	s.leading = true
	return nil
}

func (s *interruptingStore) StepDown() {
	s.leading = false
	s.stepDowns++
}

func TestStoreStepsDownOnceHoweverThePublisherEnds(t *testing.T) {
	for name, panics := range map[string]bool{"shutdown": false, "panic": true} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
			defer cancel()
			store := &interruptingStore{interrupt: cancel}
			if panics {
				store.interrupt = func() { panic("a bug in the store") }
			}

			// There is no broker, so the store leads after the first failure to attach.
			s, err := New(Config{Feed: "nats://" + testkit.FreeAddr(t) + "/main", Log: store, Leader: store})
			if err != nil {
				t.Fatal(err)
			}
			defer closeTwice(t, s)

			defer func() {
				if recovered := recover(); (recovered != nil) != panics {
					t.Errorf("recover returned %v", recovered)
				}
				if store.stepDowns != 1 {
					t.Errorf("StepDown was called %d times, want 1", store.stepDowns)
				}
			}()
			if err := newPublisher(s, nil).run(ctx); err != nil {
				t.Errorf("run returned %v", err)
			}
		})
	}
}
