package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ssdbjet/ssdbjet/internal/replication/role"
)

var errStarting = errors.New("this node is starting")

// roleState lets several goroutines share the role machine. The driver reports the results of
// actions to it, the running role reports its progress, and commands send their requests.
type roleState struct {
	// commandMu lets only one `promote` or `slaveof` run at a time. It is taken before mu.
	commandMu sync.Mutex

	// mu guards machine and interrupt, and is never held during I/O. The view is stored under
	// it too, so that snapshot returns a machine and a view that agree.
	mu      sync.Mutex
	machine role.Machine
	view    *currentView
	// interrupt cancels the context of the actions that the driver was last given.
	interrupt context.CancelFunc

	// ready is closed when the first role has begun far enough for Start to return.
	ready     chan struct{}
	readyOnce sync.Once
}

func newRoleState(flags role.Flags, view *currentView) *roleState {
	view.Store(refusingView(RoleReplica, errStarting))
	return &roleState{machine: role.New(flags), view: view, interrupt: func() {}, ready: make(chan struct{})}
}

// advance reports the result of an action, and returns the next actions with the context in
// which to perform them. Only the driver calls it.
//
// The context is made under the same lock as the step. A request therefore either arrives
// earlier, and the machine has allowed for it, or later, and then cancels this context.
func (s *roleState) advance(result role.Event) (context.Context, []role.Action) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupt()
	ctx, cancel := context.WithCancel(context.Background())
	s.interrupt = cancel
	return ctx, s.machine.Step(result)
}

// send gives the machine a request or a report of progress.
func (s *roleState) send(event role.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendLocked(event)
}

func (s *roleState) sendLocked(event role.Event) {
	for _, action := range s.machine.Step(event) {
		switch a := action.(type) {
		case role.Interrupt:
			s.interrupt()
		case role.Answer:
			a.Caller.Answer(a.Err)
		default:
			panic(fmt.Sprintf("daemon: the event %T gave the action %T, which only the driver can perform", event, action))
		}
	}
}

// serve publishes the view of a role that has begun.
func (s *roleState) serve(view roleView) { s.publish(&view, role.Serving{}) }

// announceEnd publishes that the role with the given view is shutting down.
func (s *roleState) announceEnd(view roleView) {
	view.ending = true
	s.publish(&view, role.Ending{})
}

// showTransition publishes the view of a node that is between two roles.
func (s *roleState) showTransition(view *roleView) { s.publish(view, role.Ending{}) }

func (s *roleState) publish(view *roleView, progress role.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view.Store(view)
	s.sendLocked(progress)
}

// snapshot returns a copy of the machine, for a command to consult, and the current view.
func (s *roleState) snapshot() (*role.Machine, *roleView) {
	s.mu.Lock()
	defer s.mu.Unlock()
	machine := s.machine
	return &machine, s.view.Load()
}

// stopping reports whether the node is being closed.
func (s *roleState) stopping() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Stopping()
}

func (s *roleState) setReady() { s.readyOnce.Do(func() { close(s.ready) }) }

// outcome is the role.Caller of a command. It receives how the command's role change has ended.
type outcome chan error

func newOutcome() outcome { return make(outcome, 1) }

// Answer implements role.Caller. Only the first answer counts.
func (o outcome) Answer(err error) {
	select {
	case o <- err:
	default:
	}
}

// wait returns the answer. If ctx ends first, the role change goes on, and answered is false.
func (o outcome) wait(ctx context.Context) (answered bool, err error) {
	select {
	case err := <-o:
		return true, err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}
