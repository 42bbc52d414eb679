package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed"
	"github.com/ssdbjet/ssdbjet/sink"
)

// verifier lets one verification run at a time, and remembers the last.
type verifier struct {
	running sync.Mutex
	waiting atomic.Int32

	last atomic.Pointer[Verdict]
	// wrong counts the differences that are known to be there.
	wrong atomic.Int64
}

func (v *verifier) begin(ctx context.Context, gentle bool) (done func(), err error) {
	if !gentle {
		v.waiting.Add(1)
		defer v.waiting.Add(-1)
	}
	for !v.running.TryLock() {
		if !feed.Pause(ctx, 20*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
	return v.running.Unlock, nil
}

// awaited reports whether someone waits for the run under way to end.
func (v *verifier) awaited() bool { return v.waiting.Load() > 0 }

func (v *verifier) record(i *inspection) {
	verdict := i.Verdict
	verdict.Differences = nil
	// A look at the store alone does not clear what a comparison has found.
	if !i.options.Local || len(i.duty.links) == 0 || !verdict.Equal {
		v.last.Store(&verdict)
		v.wrong.Store(verdict.Left)
	}
}

// amend keeps a link from showing SYNC over rows that are known to be wrong.
func (v *verifier) amend(l Link) Link {
	if wrong := v.wrong.Load(); wrong > 0 && l.State == sink.Sync && l.Kind != "sidecar" {
		l.State, l.Reason = sink.OutOfSync, fmt.Sprintf("verify has found differences (%d): run `ssdbjet verify --repair`", wrong)
	}
	return l
}

// keepVerifying runs Config.VerifyEvery.
func (n *Node) keepVerifying(ctx context.Context) error {
	for feed.Pause(ctx, n.config.VerifyEvery) {
		verdict, err := n.Verify(ctx, VerifyOptions{Local: len(n.duty.Load().links) == 0, gentle: true})
		switch {
		case ctx.Err() != nil:
		case err != nil:
			n.log.Warn("verify did not finish", "error", err)
			n.verifier.last.Store(&Verdict{Finished: time.Now().UTC(), Error: err.Error()})
		case !verdict.Equal:
			n.log.Error("verify has found differences: `ssdbjet verify` lists them, and --repair mends them", "differences", verdict.Found)
		}
	}
	return nil
}

// adminVerify runs `jet verify [repair] [local]`. Its progress is "STAGE FRACTION".
func (n *Node) adminVerify(ctx context.Context, options string, emit func([]byte) error) ([]byte, error) {
	o := VerifyOptions{Progress: func(stage string, done float64) {
		_ = emit(fmt.Appendf(nil, "%s %.3f", stage, done)) // ctx ends with the client
	}}
	for option := range strings.FieldsSeq(options) {
		if option != "repair" && option != "local" {
			return nil, errors.New("verify's options are repair and local")
		}
		o.Repair, o.Local = o.Repair || option == "repair", o.Local || option == "local"
	}
	verdict, err := n.Verify(ctx, o)
	if err != nil {
		return nil, err
	}
	return json.Marshal(verdict)
}
