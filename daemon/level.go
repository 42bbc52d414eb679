package daemon

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/source"
)

// audience is who follows a node, as far as the node knows.
type audience struct {
	sinks []source.SinkStatus
	// complete says that every live sink has had the time to report.
	complete bool
}

var errSinksUnknown = errors.New("some sinks may not have reported yet: try again once their feed has been publishing for two seconds")

// checkLevel returns why the dataset must not rise to level now, or nil.
func (a audience) checkLevel(level binlog.Level) error {
	for _, s := range a.sinks {
		if s.Level >= level || s.Silent {
			continue
		}
		if s.LevelReason != "" {
			return fmt.Errorf("behind the %s %s, %s", s.Kind, s.Name, s.LevelReason)
		}
		return fmt.Errorf("the %s %s reads only level %v: upgrade it or stop it", s.Kind, s.Name, s.Level)
	}
	if !a.complete {
		return errSinksUnknown
	}
	return nil
}

func (n *Node) audience() audience {
	d := n.duty.Load()
	sources := n.sources(d)
	a := audience{sinks: n.slaves(), complete: true}
	for _, src := range sources {
		a.sinks = append(a.sinks, src.Sinks()...)
		a.complete = a.complete && src.SinksKnown()
	}
	// No sink can hold a dataset in its first epoch without having reported to this node.
	if len(n.store.State().History) <= 1 && len(a.sinks) == 0 {
		a.complete = true
	}
	return a
}

// checkLevel is the engine's Options.CheckLevel.
func (n *Node) checkLevel(level binlog.Level) error {
	if err := n.audience().checkLevel(level); err != nil {
		return fmt.Errorf("this write would raise the dataset to level %v, but %w", level, err)
	}
	return nil
}

// checkDownstream tells the node that this one follows whether those behind this
// one read a level. Mirrors are left out: two of them would each repeat the
// other's report, and a low level would never clear.
func (n *Node) checkDownstream(level binlog.Level) error {
	a := n.audience()
	a.sinks = slices.DeleteFunc(a.sinks, func(s source.SinkStatus) bool { return s.Kind == "mirror" })
	return a.checkLevel(level)
}
