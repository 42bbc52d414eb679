package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// missingLinks describes a master that was promoted in the place of a mirror, but has no links
// of its own. It takes writes, yet misses all those of the mirror's peers. It therefore reports
// that it is unhealthy, until it is restarted with --mirror or an operator accepts the loss.
type missingLinks struct {
	store    *engine.Engine
	reason   error
	accepted atomic.Bool
}

// findMissingLinks returns nil unless a master with so many links of its own lacks those of
// the master before it.
func findMissingLinks(store *engine.Engine, ownLinks int, log *slog.Logger) (missing *missingLinks, err error) {
	err = store.Read(func(v *engine.View) error {
		inheritance, _, err := mirror.ReadInheritance(v)
		reason := explainMissingLinks(inheritance)
		if reason != nil && ownLinks == 0 && v.State().Mirrored {
			log.Warn("not healthy", "reason", reason)
			missing = &missingLinks{store: store, reason: reason}
		}
		return err
	})
	return missing, err
}

// explainMissingLinks returns nil if the former master had no links.
func explainMissingLinks(inheritance mirror.Inheritance) error {
	const advice = "restart it with --mirror for each and --feed in place of --replica-of, " +
		"or run `ssdbjet promote --force` to lead without them"
	switch {
	case inheritance.Unknown:
		return errors.New("this node replaced a mirror, but merges none of that one's peers: " + advice)
	case len(inheritance.Feeds) > 0:
		feeds := strings.Join(inheritance.Feeds, ", ")
		return fmt.Errorf("this node replaced a mirror, but does not merge %s: %s", feeds, advice)
	}
	return nil
}

// check returns why the master is unhealthy, or nil. It may be called on a nil pointer.
func (m *missingLinks) check() error {
	if m == nil || m.accepted.Load() {
		return nil
	}
	return m.reason
}

// accept lets the master go on without the links, as `promote --force` asks. It returns a
// summary for the operator.
func (m *missingLinks) accept() (string, error) {
	if err := forgetInheritance(m.store); err != nil {
		return "", err
	}
	m.accepted.Store(true)
	return "this node stays the master, and merges no other master's writes", nil
}

// forgetInheritance deletes the store's record of a former master's links.
func forgetInheritance(store *engine.Engine) error {
	_, err := store.Write(func(tx *engine.Tx) error {
		mirror.ForgetInheritance(tx)
		return nil
	})
	return err
}
