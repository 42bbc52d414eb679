package election

import (
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
)

// Candidacy decides when an eligible standby tries to take a vacant lease. It holds the
// standby back for a moment whenever another node may have more data.
type Candidacy struct {
	// HeadStart is how long the standby is held back.
	HeadStart time.Duration

	// failedAt is when the standby last could not read the lease, or was not eligible.
	failedAt time.Time
	// vacantAt is when it first could have taken the lease. It is zero while the lease is held.
	vacantAt time.Time
}

// Observe records one look at the lease. err says why the standby could not take it.
func (c *Candidacy) Observe(vacant bool, err error, now time.Time) {
	switch {
	case err != nil:
		c.failedAt = now
	case !vacant:
		c.vacantAt = time.Time{}
	case c.vacantAt.IsZero():
		c.vacantAt = now
	}
}

// Due reports whether the standby is to try for the vacant lease now. mine says that this
// node wrote the record, and empty that it has no data.
func (c *Candidacy) Due(record lease.Record, mine, empty bool, now time.Time) bool {
	waited := !c.vacantAt.IsZero() && now.Sub(c.vacantAt) > c.HeadStart
	switch {
	case mine, waited:
		return true
	case empty:
		// If the group has lost its NATS data, a node that has data must win.
		return false
	}

	// A recent failure may mean that NATS has just come back. The leader that it cut off may
	// hold unpublished writes, so that one goes first, unless it has released the lease.
	released := record.Token == ""
	return released || now.Sub(c.failedAt) > c.HeadStart
}
