package command

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// maxTransactionWork bounds what a transaction may read while it holds the
	// engine's writer, in steps of a scan.
	maxTransactionWork = 4 << 20
	// loggedBytesPerStep allows for the reads that a transaction's changes need, on
	// top of maxTransactionWork. A change logs over 20 bytes and takes a few steps to
	// find its row, so one step is allowed for every 4 bytes logged.
	loggedBytesPerStep = 4
)

var errTransactionReadsTooMuch = fmt.Errorf(
	"a transaction that writes may read at most %d rows or %d GiB, since other writes wait for it; "+
		"move its long reads out",
	maxTransactionWork, maxTransactionWork*engine.WorkBytes>>30)

// A writeMeter is the engine.Meter of a transaction that writes. Such a transaction
// runs its reads on the engine's one writing goroutine, where they delay every other
// client's writes. The meter fails the transaction if it reads too much.
type writeMeter struct {
	tx *engine.Tx
	// work counts steps of a scan, apart from those that tx.OverlayWork counts.
	work int64
}

func newWriteMeter(tx *engine.Tx) *writeMeter {
	// OverlayWork includes the earlier writes of the commit group, which must not count.
	return &writeMeter{tx: tx, work: -tx.OverlayWork()}
}

// check returns an error if the transaction has read too much.
func (m *writeMeter) check() error {
	allowed := maxTransactionWork + int64(m.tx.LoggedBytes()/loggedBytesPerStep)
	if m.work+m.tx.OverlayWork() > allowed {
		return errTransactionReadsTooMuch
	}
	return nil
}

// Step implements engine.Meter.
func (m *writeMeter) Step() error {
	m.work++
	return m.check()
}

// Keep implements engine.Meter. Only one write runs at a time, so its values are
// not charged to a client's account.
func (m *writeMeter) Keep(bytes int) bool {
	m.work += int64(bytes / engine.WorkBytes)
	return true
}

// Wait implements engine.Meter. It is never needed, because Keep accepts every value.
func (*writeMeter) Wait(int) error { return nil }
