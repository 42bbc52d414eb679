package engine

import "github.com/ssdbjet/ssdbjet/binlog"

// NeedLevel must be called before a write stores content that needs a level. It
// raises the dataset to that level, unless Options.CheckLevel refuses. The
// higher level is stored and logged with the Write's changes, and is forgotten
// if the Write fails or changes no row.
func (tx *Tx) NeedLevel(level binlog.Level) error {
	if level <= tx.state.Level {
		return nil
	}
	if tx.checkLevel != nil {
		if err := tx.checkLevel(level); err != nil {
			return err
		}
	}
	tx.state.Level = level
	return nil
}
