package daemon

import (
	"context"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/verify"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// maxListed bounds Verdict.Differences.
	maxListed = 1000
	// maxFaults bounds the faults that one round holds in memory for its repair.
	maxFaults = 1 << 20

	// A background run pauses for pauseFactor times as long as it has worked, but for no more
	// than maxPause at a time.
	pauseFactor = 4
	maxPause    = time.Second
)

// verifyRound is one pass of a verification. It checks that the store is consistent, compares
// it with each upstream, and remembers what a repair would have to do.
type verifyRound struct {
	verifier *verifier
	options  VerifyOptions
	// view is the node's view at the start of the verification.
	view *roleView

	// verdict counts and lists what the round has found so far.
	verdict Verdict
	// faults holds the inconsistencies that repair is to fix.
	faults []engine.Fault
	// undecodable holds the keys of damaged rows, so that a comparison does not count them again.
	undecodable map[string]bool
	// needsCopy says that some rows are wrong, and must come from an upstream again.
	needsCopy bool
	// lastPause is when a background run last ended a pause.
	lastPause time.Time
}

func (r *verifyRound) run(ctx context.Context) error {
	r.lastPause = time.Now()
	r.undecodable = map[string]bool{}
	if err := r.audit(ctx); err != nil || r.options.Local {
		return err
	}

	for _, u := range r.view.upstreams {
		feed := u.Status().Feed
		err := r.compare(ctx, u, func(key binlog.Key, how string) {
			r.needsCopy = true
			if !r.undecodable[string(key)] {
				r.addDifference(Difference{Row: key.String(), How: how, Source: feed})
			}
		})
		if err != nil && len(r.undecodable) > 0 {
			// A damaged row may be what has stopped the replication. The round must then end
			// without an error, so that the repair can run and remove that row.
			return ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// audit checks that the store agrees with itself.
func (r *verifyRound) audit(ctx context.Context) (err error) {
	store := r.verifier.store
	reportProgress := func(cursor binlog.Key) error {
		done := 1.0
		if cursor.Valid() {
			done = scanProgress(store, cursor)
		}
		return r.pace(ctx, "checking", done)
	}
	r.verdict.Rows, err = store.Audit(reportProgress, r.addFault)

	// A cache, or a table that is still open, can hide from the audit damage that is known.
	if damage := store.Damage(); damage != nil {
		return damage
	}
	return err
}

func (r *verifyRound) addFault(fault engine.Fault) {
	row, how := verify.DescribeFault(fault)
	r.addDifference(Difference{Row: row, How: how})
	r.verdict.inconsistent = true

	// The repair of a damaged row deletes it. That is not done without an upstream that can
	// bring the row back.
	damagedRow := fault.Kind == engine.FaultRow
	if len(r.faults) >= maxFaults || damagedRow && r.options.Local {
		return
	}
	r.faults = append(r.faults, fault)
	if damagedRow {
		r.undecodable[string(fault.Key)] = true
		r.needsCopy = true
	}
}

func (r *verifyRound) addDifference(difference Difference) {
	r.verdict.Found++
	if len(r.verdict.Differences) < maxListed {
		r.verdict.Differences = append(r.verdict.Differences, difference)
	}
}

// pace reports progress, and slows a background run down. It fails once ctx has ended.
func (r *verifyRound) pace(ctx context.Context, stage string, done float64) error {
	if r.options.Progress != nil {
		r.options.Progress(stage, done)
	}
	if r.options.background && r.verifier.waiting.Load() == 0 {
		worked := time.Since(r.lastPause)
		transport.Sleep(ctx, min(pauseFactor*worked, maxPause))
		r.lastPause = time.Now()
	}
	return ctx.Err()
}

// repair derives sizes and indexes again from the rows. It leaves wrong rows to a resync,
// because only a COPY can install a row at exactly the right position of the feed.
func (r *verifyRound) repair(ctx context.Context) error {
	if err := r.verifier.store.Repair(r.faults); err != nil || !r.needsCopy {
		return err
	}
	if err := r.view.resync(ResyncPlain); err != nil {
		return err
	}
	for _, u := range r.view.upstreams {
		if err := r.awaitCatchup(ctx, u, "repairing"); err != nil {
			return err
		}
	}
	return nil
}
