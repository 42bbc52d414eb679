package engine

import "github.com/ssdbjet/ssdbjet/binlog"

// A dataset's format level says which kinds of rows and operations it may hold. An older
// release cannot read a higher level, so the level rises only when a write needs it to.

// NeedLevel must be called before a write stores content that needs a format level. It
// raises the dataset to that level, unless Options.CheckLevel refuses. The higher level
// is stored and logged with the Write's changes. If the Write fails or changes no row,
// the level stays as it was.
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
