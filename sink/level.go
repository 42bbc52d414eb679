package sink

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// checkLevel refuses a batch that may hold rows which the target was not written
// for. Leaving those rows out would be SYNC over wrong data.
func (c Config) checkLevel(b binlog.Batch) error {
	if level := b.Checkpoint.Level; level > c.Level {
		return fmt.Errorf("the dataset has risen to level %v, and this target takes only level %v: teach it the new kinds of rows, and raise Level in its sink.Config", level, c.Level)
	}
	return nil
}

// reportedLevel returns the highest level that the target and all who follow it
// read. If that is below the target's own, reason says who holds it down.
func (c Config) reportedLevel() (level binlog.Level, reason string) {
	level = min(c.Level, binlog.MaxLevel())
	for ; c.CheckLevel != nil && level > binlog.Level1; level-- {
		err := c.CheckLevel(level)
		if err == nil {
			break
		}
		// Each relay of a chain adds to the text.
		reason = fmt.Sprintf("%.600s", err)
	}
	return level, reason
}
