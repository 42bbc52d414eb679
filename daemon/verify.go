package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// maxRepairs is how many times one verification repairs the store and checks it again.
	maxRepairs = 3
	// lockRetryDelay is the pause between two attempts to begin a verification.
	lockRetryDelay = 20 * time.Millisecond
)

// VerifyOptions say how to verify a node.
type VerifyOptions struct {
	// Repair repairs what is found, and verifies again.
	Repair bool
	// Local only checks that the store is consistent, and compares it with no other. It is
	// meant for a master, which follows nothing.
	Local bool
	// Progress, if not nil, is called with each stage and how far it is, from 0 to 1.
	Progress func(stage string, done float64)

	// background says that no one waits for the result, so the run takes pauses.
	background bool
}

// Verdict is the outcome of a verification.
type Verdict struct {
	Finished time.Time `json:"finished"`
	Seconds  float64   `json:"seconds"`
	// Equal says that nothing differs, or that nothing does after the repair.
	Equal bool `json:"equal"`
	// Rows counts this node's rows, Found the differences, and Left those not repaired.
	Rows  int64 `json:"rows"`
	Found int64 `json:"found"`
	Left  int64 `json:"left"`
	// Differences lists the first thousand that were found. A Status leaves them out.
	Differences []Difference `json:"differences,omitempty"`
	// Error says why a run did not finish.
	Error string `json:"error,omitempty"`

	// inconsistent says that the store disagrees with itself.
	inconsistent bool
}

// Difference is one thing that is wrong on a node.
type Difference struct {
	// Row is a type, followed by a name and a key in Go's quotes.
	Row string `json:"row"`
	How string `json:"how"`
	// Source is what the row differs from. It is "" if the store disagrees with itself.
	Source string `json:"source,omitempty"`
}

// verifier runs verifications, one at a time, and records their verdicts. A verification is one
// verifyRound, or several with a repair between them.
type verifier struct {
	store    *engine.Engine
	view     *currentView
	findings *findings
	feeds    *feeds
	log      *slog.Logger

	running sync.Mutex
	// waiting counts the callers that wait for running. While there are any, a background run
	// takes no pauses.
	waiting atomic.Int32
}

func (v *verifier) verify(ctx context.Context, o VerifyOptions) (Verdict, error) {
	if err := v.lock(ctx, o.background); err != nil {
		return Verdict{}, err
	}
	defer v.running.Unlock()

	began := time.Now()
	view := v.view.Load()
	hasUpstreams := len(view.upstreams) > 0
	if !o.Local && !hasUpstreams {
		return Verdict{}, errors.New("this master follows nothing: give --addr a replica, mirror or sidecar, " +
			"or check this store by itself with --local")
	}

	var first Verdict
	for repairs := 0; ; repairs++ {
		round := &verifyRound{verifier: v, options: o, view: view}
		if err := round.run(ctx); err != nil {
			if round.verdict.Found > 0 || o.background && ctx.Err() == nil {
				v.recordUnfinished(round.verdict, err)
			}
			return Verdict{}, err
		}
		if repairs == 0 {
			first = round.verdict
		}

		// The verdict says what the first round found, and what the latest round has left.
		verdict := round.verdict
		verdict.Left = verdict.Found
		verdict.Equal = verdict.Left == 0
		verdict.Found = first.Found
		verdict.Differences = first.Differences
		verdict.Finished = time.Now().UTC()
		verdict.Seconds = time.Since(began).Seconds()

		// A check of the store alone must not clear what a comparison has found.
		skippedComparison := o.Local && hasUpstreams
		if !skippedComparison || !verdict.Equal {
			v.findings.record(verdict)
		}

		if verdict.Equal || !o.Repair || repairs == maxRepairs {
			return verdict, nil
		}
		if err := round.repair(ctx); err != nil {
			return Verdict{}, fmt.Errorf("%d differences were found, and the repair has failed: %w", first.Found, err)
		}
	}
}

// lock takes v.running, unless ctx ends first.
func (v *verifier) lock(ctx context.Context, background bool) error {
	if !background {
		v.waiting.Add(1)
		defer v.waiting.Add(-1)
	}
	for !v.running.TryLock() {
		if !transport.Sleep(ctx, lockRetryDelay) {
			return ctx.Err()
		}
	}
	return nil
}

// recordUnfinished records a round that ended early with err. Such a round clears no earlier
// finding, but what it has found so far counts.
func (v *verifier) recordUnfinished(partial Verdict, err error) {
	left := max(partial.Found, v.findings.differences())
	v.findings.record(Verdict{
		Finished:     time.Now().UTC(),
		Found:        left,
		Left:         left,
		Error:        err.Error(),
		inconsistent: partial.inconsistent || v.findings.inconsistent(),
	})
}

// runInBackground verifies the node again and again until ctx ends, as Config.VerifyEvery asks.
func (v *verifier) runInBackground(ctx context.Context, pause time.Duration) {
	for transport.Sleep(ctx, pause) {
		followsNothing := len(v.view.Load().upstreams) == 0
		verdict, err := v.verify(ctx, VerifyOptions{Local: followsNothing, background: true})
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			v.log.Warn("verify did not finish", "error", err)
		case !verdict.Equal:
			v.log.Error("verify has found differences: `ssdbjet verify` lists them, and --repair repairs them",
				"differences", verdict.Found)
		}
	}
}
