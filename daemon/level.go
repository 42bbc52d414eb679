package daemon

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/source"
)

// This file decides whether a write may raise the dataset's format level. The level says which
// kinds of rows the dataset may hold. A follower that runs an older release would have to stop
// at a higher level, so the write is refused for as long as such a follower is attached.

var errSinksUnknown = errors.New("some sinks may not have reported yet: " +
	"try again once their feed has been publishing for two seconds")

// followerLevels is what a node knows of the format levels that its followers can read.
type followerLevels struct {
	sinks []source.SinkStatus
	// complete says that every live sink has had the time to report.
	complete bool
}

// check returns why the dataset must not rise to level now, or nil.
func (l followerLevels) check(level binlog.Level) error {
	for _, s := range l.sinks {
		if s.Level >= level || s.Silent {
			continue
		}
		if s.LevelReason != "" {
			return fmt.Errorf("behind the %s %s, %s", s.Kind, s.Name, s.LevelReason)
		}
		return fmt.Errorf("the %s %s reads only level %v: upgrade it or stop it", s.Kind, s.Name, s.Level)
	}
	if !l.complete {
		return errSinksUnknown
	}
	return nil
}

func (f *followers) levels() followerLevels {
	levels := followerLevels{sinks: f.slaves.asSinks(), complete: true}
	for _, src := range f.ownSources(f.view.Load()) {
		levels.sinks = append(levels.sinks, src.Sinks()...)
		levels.complete = levels.complete && src.SinksKnown()
	}

	// A dataset in its first epoch has had no other writer, and this one has not restarted. No
	// sink can hold it without having reported to this node, so there is no need to wait.
	firstEpoch := len(f.store.State().History) <= 1
	if firstEpoch && len(levels.sinks) == 0 {
		levels.complete = true
	}
	return levels
}

// checkLevel is the engine's Options.CheckLevel.
func (f *followers) checkLevel(level binlog.Level) error {
	if err := f.levels().check(level); err != nil {
		return fmt.Errorf("this write would raise the dataset to level %v, but %w", level, err)
	}
	return nil
}

// checkLevelDownstream is sink.Config.CheckLevel. It tells the node's own source whether the
// followers behind this node can read a level. Mirrors are left out: two of them would each
// repeat the other's report, and a low level would then never clear.
func (f *followers) checkLevelDownstream(level binlog.Level) error {
	levels := f.levels()
	levels.sinks = slices.DeleteFunc(levels.sinks, func(s source.SinkStatus) bool { return s.Kind == kindMirror })
	return levels.check(level)
}
