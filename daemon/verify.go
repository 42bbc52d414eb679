package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/verify"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// VerifyOptions say how to verify a node.
type VerifyOptions struct {
	// Repair mends what is found, and verifies again.
	Repair bool
	// Local only holds the store against itself. It is for a master.
	Local bool
	// Progress, if not nil, hears of each stage and how far it is, from 0 to 1.
	Progress func(stage string, done float64)

	gentle bool
}

// Verdict is the outcome of a verification.
type Verdict struct {
	Finished time.Time `json:"finished"`
	Seconds  float64   `json:"seconds"`
	// Equal says that nothing differs, or nothing does after the repair.
	Equal bool `json:"equal"`
	// Rows counts this node's, Found the differences, and Left those not repaired.
	Rows  int64 `json:"rows"`
	Found int64 `json:"found"`
	Left  int64 `json:"left"`
	// Differences lists the first thousand found. A Status leaves them out.
	Differences []Difference `json:"differences,omitempty"`
	// Error says why a run did not finish.
	Error string `json:"error,omitempty"`

	// unsound says that the store disagrees with itself.
	unsound bool
}

// Difference is one thing that is wrong on a node.
type Difference struct {
	// Row is a type, then a name and key in Go's quotes.
	Row string `json:"row"`
	How string `json:"how"`
	// Source is what the row differs from; empty if the store disagrees with itself.
	Source string `json:"source,omitempty"`
}

const (
	maxListed = 1000
	// maxMended bounds the faults that one round of a repair holds in memory.
	maxMended    = 1 << 20
	repairRounds = 3
	// gentleRest is how many times as long as it has worked a background run rests.
	gentleRest = 4
)

// Verify holds the node's store against itself, and against all that the node
// follows. Writes go on meanwhile. Differences are no error: see the Verdict.
func (n *Node) Verify(ctx context.Context, o VerifyOptions) (Verdict, error) {
	done, err := n.verifier.begin(ctx, o.gentle)
	if err != nil {
		return Verdict{}, err
	}
	defer done()
	began := time.Now()
	first := &inspection{Node: n, options: o, duty: n.duty.Load()}
	if !o.Local && len(first.duty.links) == 0 {
		return Verdict{}, errors.New("this master follows nothing: give --addr a replica, mirror or sidecar, or check this store by itself with --local")
	}
	last := first
	for round := 0; ; round++ {
		if err := last.run(ctx); err != nil {
			// A run that ends early clears nothing, and what it has found stands.
			if last.Found > 0 || o.gentle && ctx.Err() == nil {
				left := max(last.Found, n.verifier.wrong())
				n.record(Verdict{Finished: time.Now().UTC(), Found: left, Left: left, Error: err.Error(), unsound: last.unsound || n.verifier.unsound()})
			}
			return Verdict{}, err
		}
		last.Left, last.Equal, last.Finished = last.Found, last.Found == 0, time.Now().UTC()
		last.Found, last.Differences, last.Seconds = first.Found, first.Differences, time.Since(began).Seconds()
		// A look at the store alone does not clear what a comparison has found.
		if !o.Local || len(first.duty.links) == 0 || !last.Equal {
			n.record(last.Verdict)
		}
		if last.Equal || !o.Repair || round == repairRounds {
			return last.Verdict, nil
		}
		if err := last.repair(ctx); err != nil {
			return Verdict{}, fmt.Errorf("%d differences were found, and the repair has failed: %w", first.Found, err)
		}
		last = &inspection{Node: n, options: o, duty: first.duty}
	}
}

// inspection is one round of a verification.
type inspection struct {
	*Node
	Verdict
	options VerifyOptions
	duty    *duty

	faults      []engine.Fault
	undecodable map[string]bool
	rowsDiffer  bool
	rested      time.Time
}

func (i *inspection) note(d Difference) {
	i.Found++
	if len(i.Differences) < maxListed {
		i.Differences = append(i.Differences, d)
	}
}

func (i *inspection) pace(ctx context.Context, stage string, done float64) error {
	if i.options.Progress != nil {
		i.options.Progress(stage, done)
	}
	if i.options.gentle && !i.verifier.awaited() {
		transport.Sleep(ctx, min(gentleRest*time.Since(i.rested), time.Second))
		i.rested = time.Now()
	}
	return ctx.Err()
}

func (i *inspection) run(ctx context.Context) (err error) {
	i.rested = time.Now()
	i.undecodable = map[string]bool{}
	i.Rows, err = i.store.Audit(func(at binlog.Key) error {
		done := 1.0
		if at.Valid() {
			done = outbox{store: i.store}.Progress(at)
		}
		return i.pace(ctx, "checking", done)
	}, func(f engine.Fault) {
		row, how := verify.Describe(f)
		i.note(Difference{Row: row, How: how})
		i.unsound = true
		// Without a source to bring it back, a damaged row is not given up.
		if len(i.faults) >= maxMended || f.Kind == engine.FaultRow && i.options.Local {
			return
		}
		i.faults = append(i.faults, f)
		if f.Kind == engine.FaultRow {
			i.undecodable[string(f.Key)] = true
			i.rowsDiffer = true
		}
	})
	// A cache, or a table that is still open, can hide damage from this run.
	if damage := i.store.Damage(); damage != nil {
		return damage
	}
	for _, l := range i.duty.links {
		if err != nil || i.options.Local {
			break
		}
		source := l.Status().Feed
		err = i.compare(ctx, l, func(key binlog.Key, how string) {
			i.rowsDiffer = true
			if !i.undecodable[string(key)] {
				i.note(Difference{key.String(), how, source})
			}
		})
		// Such a row may be what has stopped the link, and the repair frees it.
		if err != nil && len(i.undecodable) > 0 {
			return ctx.Err()
		}
	}
	return err
}

// repair derives sizes and indexes anew, and leaves rows to a COPY in place, which
// alone can install them at exactly the right position.
func (i *inspection) repair(ctx context.Context) error {
	if err := i.store.Repair(i.faults); err != nil || !i.rowsDiffer {
		return err
	}
	if err := i.duty.resync(ResyncPlain); err != nil {
		return err
	}
	for _, l := range i.duty.links {
		if err := i.catchup(ctx, l, "repairing"); err != nil {
			return err
		}
	}
	return nil
}
