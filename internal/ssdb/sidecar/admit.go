package sidecar

import "errors"

// This file decides whether a session may begin. A COPY removes every local row
// that SSDB does not have, so following the wrong SSDB can destroy the only copy of
// some data.

// A needsOperatorError says why no COPY will start until an operator allows it.
type needsOperatorError string

func (e needsOperatorError) Error() string { return string(e) }

func needsOperator(err error) bool {
	_, ok := errors.AsType[needsOperatorError](err)
	return ok
}

const (
	errForeignData = needsOperatorError("this folder holds data that did not come from SSDB: " +
		"`ssdbjet resync --replace` replaces them with SSDB's")
	errEmptied = needsOperatorError("SSDB came back empty, so the copy is kept: " +
		"`ssdbjet resync --replace` replaces it with what SSDB holds now, " +
		"and `ssdbjet promote --force` makes it the master")
)

// admit returns an error if SSDB cannot be followed because its log is off, or if a
// COPY would remove local rows that this SSDB may never have had.
func (f *Follower) admit(conn *ssdbConn) error {
	maxSeq, err := conn.requireBinlog()
	if errors.Is(err, errNoBinlog) {
		return errors.Join(err, f.withLock(f.discardPosition))
	}
	if err != nil {
		return err
	}
	hasLocalRows, err := HasRows(f.eng)
	if err != nil {
		return err
	}

	return f.withLock(func() error {
		f.observeMaxSeq(maxSeq)
		switch {
		case !hasLocalRows || f.allowReplace:
			return nil
		case !f.applier.Started():
			return errForeignData
		case f.applier.Emptied:
			return errEmptied
		case maxSeq == 0:
			// SSDB has lost both its rows and its log. Store that fact, because after
			// its next write it will look like any other SSDB that needs a new COPY.
			if err := f.updateProgress(func() { f.applier.Emptied = true }); err != nil {
				return err
			}
			return errEmptied
		}
		return nil
	})
}

// discardPosition makes the next session begin with a COPY, because SSDB has been
// seen with its log off. Resuming would be wrong: if the log stopped at seq 100, it
// goes on at 101 once it is on again, whatever SSDB wrote in between. f.mu must be held.
func (f *Follower) discardPosition() error {
	// Restarting the COPY would clear Emptied, which only an operator may do.
	if f.applier.Seq == 0 || f.applier.Emptied {
		return nil
	}
	return f.recordOutOfSync()
}
