package sink

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file keeps a target from being given rows of a format level that it cannot read.

// maxLevelReason bounds the characters of a reason, since each relay of a chain adds to that text.
const maxLevelReason = 600

// checkLevel refuses a batch that may hold rows which the target was not written
// for. If the sink left those rows out instead, it would say SYNC over wrong data.
func (c Config) checkLevel(batch binlog.Batch) error {
	if level := batch.Checkpoint.Level; level > c.Level {
		return fmt.Errorf("the dataset has risen to level %v, and this target takes only level %v: "+
			"teach it the new kinds of rows, and raise Level in its sink.Config", level, c.Level)
	}
	return nil
}

// reportedLevel returns the highest level that the target and all who follow it can
// read. If that is below the target's own, reason names the follower that reads less.
func (c Config) reportedLevel() (level binlog.Level, reason string) {
	level = min(c.Level, binlog.MaxLevel())
	if c.CheckLevel == nil {
		return level, ""
	}
	for ; level > binlog.Level1; level-- {
		err := c.CheckLevel(level)
		if err == nil {
			break
		}
		reason = fmt.Sprintf("%.*s", maxLevelReason, err)
	}
	return level, reason
}
