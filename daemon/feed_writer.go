package daemon

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

const (
	// flushTimeout is how long a source that is about to stop may take to publish the outbox.
	flushTimeout = 5 * time.Second
	// forcePollInterval is how often a forced master checks whether it has begun to publish.
	forcePollInterval = 100 * time.Millisecond
)

// feedWriter makes the store take writes, and publishes them to the home feed. It is the part
// that a master, a sidecar and a failover leader have in common.
type feedWriter struct {
	store     *engine.Engine
	roles     *roleState
	roleStore *roleStore
	findings  *findings
	feeds     *feeds
	configs   *feedConfigs

	ack      Ack
	failover bool
	log      *slog.Logger
}

// leadOptions holds what differs between the roles that write a feed.
type leadOptions struct {
	terms role.Terms
	// view is the role's view. lead adds the source to it.
	view roleView
	// work is the role's own job. It starts after the source's first look at the feed, may
	// write to the store, and must return when its context ends. If it returns earlier, the
	// role ends.
	work func(context.Context) error

	// checkLease is source.Config.Lease, for a failover leader.
	checkLease func() error
	// ssdb is the upstream of a sidecar, and nil in other roles.
	ssdb source.Upstream
}

// lead writes the home feed until ctx ends, o.work returns, or the feed is lost. In the last
// case the error is a *source.FencedError. The store takes no writes after lead has returned.
func (w *feedWriter) lead(ctx context.Context, o leadOptions) error {
	src, err := source.New(w.sourceConfig(o))
	if err != nil {
		return err
	}
	if o.terms.Override {
		src.Override()
	}

	o.view.source = src
	w.roles.serve(o.view)
	publishing := startTask(src.Run)
	working := startTask(func(ctx context.Context) error {
		select {
		case <-src.Ready():
		case <-ctx.Done():
		}
		return o.work(ctx)
	})
	w.awaitEnd(ctx, src, o.terms, publishing, working)

	// The order matters. The node stops reporting that it is healthy, then everything that
	// writes to the store stops, and only then is the outbox flushed, so that the flush
	// covers the last write. The source stops last.
	w.roles.announceEnd(o.view)
	err = working.stop()
	w.store.StepDown()
	if err == nil && !publishing.ended() {
		flush(src, w.log)
	}
	return errors.Join(publishing.stop(), err)
}

func (w *feedWriter) sourceConfig(o leadOptions) source.Config {
	mirrored := len(w.feeds.mirrors) > 0

	config := w.configs.forSource(w.feeds.home())
	config.Leader = &storeLeader{writer: w, terms: o.terms, mirrored: mirrored, keepExpired: o.ssdb != nil}
	config.Takeover = o.terms.Takeover
	config.Predecessor = o.terms.Predecessor
	config.Upstream = o.ssdb
	config.Lease = o.checkLease
	config.Trouble = o.view.checkComplete
	config.Mirrored = mirrored
	config.Strict = w.failover || w.ack == AckStream
	config.Prompt = w.ack == AckStream
	if !mirrored {
		// A source with a fault refuses to be compared with. Mirrors must not, because they
		// repair each other by comparing.
		config.Flaw = w.findings.wrongData
	}
	return config
}

// awaitEnd returns when ctx or either task has ended. Until then it tells Start when the node
// is ready, and clears the stored force of a forced master once the feed has accepted it.
func (w *feedWriter) awaitEnd(ctx context.Context, src *source.Source, terms role.Terms, publishing, working *task) {
	save, mustSave := terms.SaveOncePublishing()
	ticker := time.NewTicker(forcePollInterval)
	defer ticker.Stop()

	ready := src.Ready()
	for {
		select {
		case <-ready:
			ready = nil
			// Ready is also closed when the source ends, as it does if it is fenced at once.
			// Start must then wait for the next role.
			if w.store.Leading() || src.Status().State != source.Connecting {
				w.roles.setReady()
			}
		case <-ticker.C:
			if mustSave && src.Status().State == source.Publishing {
				err := w.roleStore.saveRole(save.Role, save.Forced)
				mustSave = err != nil // After a failure, the next tick tries again.
			}
		case <-publishing.done:
			return
		case <-working.done:
			return
		case <-ctx.Done():
			return
		}
	}
}

// leadResult turns the error of lead into a result for the role machine.
func leadResult(err error) (role.Event, error) {
	var fenced *source.FencedError
	if errors.As(err, &fenced) {
		return role.Fenced{Reason: fenced.Reason}, nil
	}
	return role.Ended{}, err
}

// flush gives a source that is about to stop the time to publish what is left in the outbox.
func flush(src *source.Source, log *slog.Logger) {
	if src.Status().State == source.Publishing {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		_ = src.Flush(ctx) // The status below shows whether it succeeded.
	}
	if status := src.Status(); status.Unpublished > 0 && status.State != source.Waiting {
		log.Warn("stopping with changes that the feed may lack; they stay in the outbox", "feed", status.Feed)
	}
}

// storeLeader implements source.Leader, through which the source lets the store take writes.
type storeLeader struct {
	writer   *feedWriter
	terms    role.Terms
	mirrored bool
	// keepExpired leaves it to the upstream SSDB to delete expired keys.
	keepExpired bool
}

func (l *storeLeader) Replay(commits []binlog.Commit) error { return l.writer.store.Replay(commits) }

func (l *storeLeader) StepDown() { l.writer.store.StepDown() }

func (l *storeLeader) Lead(term source.Term) error {
	w := l.writer
	if save, needed := l.terms.SaveBeforeLeading(); needed {
		if err := w.roleStore.saveRole(save.Role, save.Forced); err != nil {
			return err
		}
		l.terms.Promoted = false // A later call must not store the force again.
	}

	position, err := w.store.Lead(engine.LeadOptions{
		Dataset:     term.Dataset,
		Epoch:       term.Epoch,
		Mirrored:    l.mirrored,
		KeepExpired: l.keepExpired,
	})
	if err != nil {
		return err
	}
	w.log.Info("leading", "dataset", term.Dataset, "position", position)
	w.roles.send(role.Leading{})
	return nil
}
