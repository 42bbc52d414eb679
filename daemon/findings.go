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

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
)

// verifier lets one verification run at a time, and remembers the last.
type verifier struct {
	running sync.Mutex
	waiting atomic.Int32

	last atomic.Pointer[Verdict]
}

func (v *verifier) begin(ctx context.Context, gentle bool) (done func(), err error) {
	if !gentle {
		v.waiting.Add(1)
		defer v.waiting.Add(-1)
	}
	for !v.running.TryLock() {
		if !transport.Sleep(ctx, 20*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
	return v.running.Unlock, nil
}

// awaited reports whether someone waits for the run under way to end.
func (v *verifier) awaited() bool { return v.waiting.Load() > 0 }

// findingNote keeps a verdict that found differences across a restart, and in a backup.
type findingNote struct {
	Version int     `json:"version"`
	Verdict Verdict `json:"verdict"`
	Unsound bool    `json:"unsound,omitempty"`
}

const findingNoteName = "verify"

func (n *Node) loadFinding() error {
	_ = n.store.LostWrites() // from now on Damage tells of it
	note, found, err := loadNote[findingNote](n, findingNoteName)
	if found {
		note.Verdict.unsound = note.Unsound
		n.verifier.last.Store(&note.Verdict)
	}
	return err
}

// record makes a verdict the last. Its caller holds verifier.running.
func (n *Node) record(verdict Verdict) {
	verdict.Differences = nil
	// The note comes first: a finding that anyone has seen outlives a crash.
	defer n.verifier.last.Store(&verdict)
	var note []byte
	if verdict.Left > 0 {
		note, _ = json.Marshal(findingNote{noteVersion, verdict, verdict.unsound}) // it always encodes
	} else if n.verifier.wrong() == 0 {
		return
	}
	if _, err := n.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(findingNoteName, note)
		return nil
	}); err != nil {
		n.log.Error("cannot store the result of verify: verify again after a restart", "error", err)
	}
}

// wrong counts the differences that are known to be there.
func (v *verifier) wrong() int64 {
	if last := v.last.Load(); last != nil {
		return last.Left
	}
	return 0
}

func (v *verifier) unsound() bool {
	last := v.last.Load()
	return last != nil && last.unsound
}

// flaw returns why the store is known to hold wrong data, or nil.
func (n *Node) flaw() error {
	if err := n.store.Damage(); err != nil {
		return err
	}
	// A sidecar keeps its own finding on rows, which the check after a resync clears.
	if wrong := n.verifier.wrong(); wrong > 0 && (n.duty.Load().role != RoleSidecar || n.verifier.unsound()) {
		return fmt.Errorf("verify has found differences (%d): run `ssdbjet verify --repair`, once `verify --local` has passed on what this node follows", wrong)
	}
	return nil
}

// linkStatus keeps a link from showing SYNC over a flaw.
func (n *Node) linkStatus(l link) Link {
	s := l.Status()
	if flaw := n.flaw(); flaw != nil && (s.State == sink.Sync || n.store.Damage() != nil) {
		s.State, s.Reason = sink.OutOfSync, flaw.Error()
	}
	return s
}

// keepVerifying runs Config.VerifyEvery.
func (n *Node) keepVerifying(ctx context.Context) error {
	for transport.Sleep(ctx, n.config.VerifyEvery) {
		verdict, err := n.Verify(ctx, VerifyOptions{Local: len(n.duty.Load().links) == 0, gentle: true})
		switch {
		case ctx.Err() != nil:
		case err != nil:
			n.log.Warn("verify did not finish", "error", err)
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
		o.Repair = o.Repair || option == "repair"
		o.Local = o.Local || option == "local"
	}
	verdict, err := n.Verify(ctx, o)
	if err != nil {
		return nil, err
	}
	return json.Marshal(verdict)
}
