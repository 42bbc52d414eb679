package sidecar

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file ends the following of SSDB, so that the node can become the master.

const (
	// quietPeriod is how long SSDB must take no write from a client before a promotion.
	// It is longer than the 300 ms for which an idle SSDB sleeps between reads of its log.
	quietPeriod = 500 * time.Millisecond
	// drainAttempts is how many such periods Promote tries before it gives up.
	drainAttempts = 4
)

// Promote applies the rest of SSDB's log, and then stops following for good. It
// refuses while SSDB takes writes, cannot be reached, or is known to differ. With
// force it goes ahead at once with what has arrived. It always refuses a store that
// has never been complete.
func (f *Follower) Promote(ctx context.Context, force bool) error {
	if force {
		return f.withLock(func() error {
			if !f.applier.Complete {
				return f.statusLocked().refusal("promote an unfinished copy")
			}
			return f.stopFollowing()
		})
	}

	s, err := f.awaitCheckedSession(ctx, "drain SSDB's log")
	if err != nil {
		if status := f.Status(); status.State == Disconnected && status.Complete {
			err = fmt.Errorf("%w; --force promotes without the writes that SSDB has not sent", err)
		}
		return err
	}
	return f.runCheck(ctx, s, (*checker).drainAndPromote)
}

// drainAndPromote stops following once the copy has caught up, and SSDB has then
// taken no write from a client for a quietPeriod. Keys may still expire meanwhile.
func (c *checker) drainAndPromote() error {
	f := c.follower
	for range drainAttempts {
		if err := c.catchUp(); err != nil {
			return err
		}
		f.mu.Lock()
		writesBefore := f.applier.clientWrites
		f.mu.Unlock()

		sleep(c.ctx, quietPeriod)
		if err := c.catchUp(); err != nil {
			return err
		}

		wasQuiet := false
		err := f.withLock(func() error {
			if status := f.statusLocked(); status.State != Sync && !status.onlyUncopyable {
				return status.refusal("promote")
			}
			wasQuiet = f.applier.clientWrites == writesBefore
			if !wasQuiet {
				return nil
			}
			return f.stopFollowing()
		})
		if wasQuiet || err != nil {
			return err
		}
	}
	return errors.New("SSDB still takes writes, which a promoted node would lack: stop its clients first, or use --force")
}

// stopFollowing stores the promotion, ends the session, and makes Run return. f.mu
// must be held.
func (f *Follower) stopFollowing() error {
	err := f.updateProgress(func() {
		f.applier.Promoted = true
		f.applier.PromotedFrom = f.upstream.Addr
	})
	if err != nil {
		return err
	}

	// Records that are still in flight must not be applied to a promoted store.
	f.applier.writeErr = errPromoted
	if f.session != nil {
		f.session.end(errPromoted)
	}
	f.reconnectNow.Notify()
	return nil
}

// PromotionWarnings tells the operator who promotes the node which rows will not
// behave as they did in SSDB. It returns "" if there are none.
func (f *Follower) PromotionWarnings() string {
	f.mu.Lock()
	defer f.mu.Unlock()

	var warnings []string
	if f.applier.uncopyable != "" {
		warnings = append(warnings, "these are not as in SSDB: "+f.applier.uncopyable)
	}
	if large := f.largeValues(); len(large) > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"these values are above %d MiB, so a client can read them but cannot send them in one request: %s",
			spec.MaxValue>>20, joinFirstFew(large)))
	}
	return strings.Join(warnings, "; ")
}

// largeValues names the rows whose value is still larger than our clients may send.
// f.mu must be held.
func (f *Follower) largeValues() (names []string) {
	// If the store cannot be read, that is a worse problem, and the status shows it.
	_ = f.eng.ReadLatest(func(v *engine.View) error {
		for id := range f.applier.quirks.Large {
			key, _ := hex.DecodeString(id) // It was encoded by trackLargeValue.
			if row, _ := v.Stored(key); len(row.Value) > spec.MaxValue {
				names = append(names, binlog.Key(key).String())
			}
		}
		return nil
	})
	return names
}
