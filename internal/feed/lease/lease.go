// Package lease picks a feed's leader through one key in a JetStream KV bucket.
//
// Only a successful conditional write proves anything: a read may be stale.
// Clocks are never compared. A holder counts its time from before it sent its
// write, and a rival from after it first saw that write, each on its own
// monotonic clock, so the holder's time always runs out first.
package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

const (
	key     = "leader"
	version = 1
)

// Record is the stored value. A released lease has no Token.
type Record struct {
	Version int    `json:"version"`
	Token   string `json:"token"`
	Address string `json:"address"`
	// Dataset outlives a release, so that a node without data knows of it.
	Dataset binlog.DatasetID `json:"dataset"`
	Millis  int64            `json:"millis"`
}

// Lease is one node's view of the lease. Only Held and Spread may be called concurrently.
type Lease struct {
	conn     *transport.Conn
	replicas int
	duration time.Duration
	mine     Record

	bucket   jetstream.KeyValue
	stream   jetstream.Stream // the bucket's
	seen     Record
	revision uint64
	seenAt   time.Time
	until    atomic.Pointer[time.Time]
}

// New returns a view of the lease on conn's feed, for a node whose clients
// connect at address.
func New(conn *transport.Conn, address string, duration time.Duration, replicas int) *Lease {
	return &Lease{conn: conn, replicas: replicas, duration: duration, mine: Record{version, rand.Text(), address, 0, duration.Milliseconds()}}
}

// Bucket returns the name of a feed's bucket.
func Bucket(name string) string { return transport.StreamName(name) + "_lease" }

// Stream returns the name of the stream that holds a feed's bucket.
func Stream(name string) string { return "KV_" + Bucket(name) }

func (l *Lease) open(ctx context.Context) (err error) {
	if l.bucket != nil {
		return nil
	}
	var major, minor int
	running := l.conn.NATS.ConnectedServerVersion()
	if _, err := fmt.Sscanf(running, "%d.%d", &major, &minor); err == nil && major == 2 && minor < 12 {
		return fmt.Errorf("--failover needs NATS 2.12 or later, whose conditional writes are sound in a cluster: upgrade the broker from %s", running)
	}
	bucket, err := l.conn.JS.KeyValue(ctx, Bucket(l.conn.Name))
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = l.conn.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: Bucket(l.conn.Name), Replicas: l.replicas, MaxBytes: 1 << 20})
	}
	if err != nil {
		return err
	}
	if l.stream, err = l.conn.JS.Stream(ctx, Stream(l.conn.Name)); err != nil {
		return err
	}
	if _, err := transport.CheckSettings(l.stream.CachedInfo().Config, transport.Requirements{LastOnly: true, Subjects: true}); err != nil {
		return err
	}
	// The bucket's own Get goes to any copy, a frozen server's too. This handle
	// asks the one that leads.
	l.bucket = bucket
	l.stream.CachedInfo().Config.AllowDirect = false
	return nil
}

// UpdateReplicas gives a bucket that was made with another number of copies the number
// that New was given, if any.
func (l *Lease) UpdateReplicas(ctx context.Context) error {
	ctx, cancel := l.try(ctx)
	defer cancel()
	stream, err := l.conn.JS.Stream(ctx, Stream(l.conn.Name))
	if err != nil {
		return l.conn.Explain(err)
	}
	if config := stream.CachedInfo().Config; l.replicas != 0 && config.Replicas != l.replicas {
		config.Replicas = l.replicas
		_, err = l.conn.JS.UpdateStream(ctx, config)
	}
	return l.conn.Explain(err)
}

// try bounds one exchange with JetStream, so that several fit in one lease.
func (l *Lease) try(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, l.duration/4)
}

// Poll reads the lease, and reports whether this node may try to take it.
func (l *Lease) Poll(ctx context.Context) (r Record, vacant bool, err error) {
	ctx, cancel := l.try(ctx)
	defer cancel()
	if err := l.open(ctx); err != nil {
		return r, false, l.conn.Explain(err)
	}
	var revision uint64
	entry, err := l.stream.GetLastMsgForSubject(ctx, "$KV."+Bucket(l.conn.Name)+"."+key)
	switch {
	case err == nil && len(entry.Data) > 0:
		revision = entry.Sequence
		if json.Unmarshal(entry.Data, &r) != nil || r.Version != version {
			return r, false, fmt.Errorf("the lease in bucket %s is not in format %d: run the same ssdbjet release on every node", Bucket(l.conn.Name), version)
		}
	case err == nil, errors.Is(err, jetstream.ErrMsgNotFound):
		// Whoever held a lease that was deleted counts on it still.
		r = l.seen
		if err == nil {
			revision = entry.Sequence
		}
	default:
		l.bucket = nil // it may have been deleted
		return r, false, l.conn.Explain(err)
	}
	if revision != l.revision || r != l.seen {
		l.seen, l.revision, l.seenAt = r, revision, time.Now()
	}
	return r, r.Token == "" || r.Token == l.mine.Token || time.Since(l.seenAt) > time.Duration(r.Millis)*time.Millisecond, nil
}

func (l *Lease) write(ctx context.Context, r Record) error {
	ctx, cancel := l.try(ctx)
	defer cancel()
	if err := l.open(ctx); err != nil {
		return l.conn.Explain(err)
	}
	value, _ := json.Marshal(r) // a Record always encodes
	var revision uint64
	var err error
	if l.revision == 0 {
		revision, err = l.bucket.Create(ctx, key, value)
	} else {
		revision, err = l.bucket.Update(ctx, key, value, l.revision)
	}
	if err == nil {
		l.seen, l.revision, l.seenAt = r, revision, time.Now()
	} else if errors.Is(err, jetstream.ErrKeyExists) || errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return ErrTaken
	}
	return l.conn.Explain(err)
}

// ErrTaken says that the lease has been written since it was last seen.
var ErrTaken = errors.New("the lease has changed")

// Acquire takes a lease that Look found vacant, or renews one that is held.
func (l *Lease) Acquire(ctx context.Context, dataset binlog.DatasetID) error {
	// The margin covers clocks that run at different speeds.
	until := time.Now().Add(l.duration * 9 / 10)
	l.mine.Dataset = dataset
	if err := l.write(ctx, l.mine); err != nil {
		return err
	}
	l.until.Store(&until)
	return nil
}

// Owns reports whether this Lease wrote r.
func (l *Lease) Owns(r Record) bool { return r.Token == l.mine.Token }

// Held reports whether no other node can have the lease yet.
func (l *Lease) Held() bool {
	until := l.until.Load()
	return until != nil && time.Now().Before(*until)
}

// ErrExpired says that a lease has run out, although no other node is known to
// have taken it.
var ErrExpired = errors.New("the lease could not be renewed")

// KeepAlive renews the lease until ctx ends, or returns why it is lost. check is
// asked before each renewal for the node's dataset, or a reason to give up.
func (l *Lease) KeepAlive(ctx context.Context, check func() (binlog.DatasetID, error)) error {
	for wait := l.duration / 8; transport.Sleep(ctx, wait); {
		dataset, err := check()
		if err != nil {
			return err
		}
		wait, err = l.duration/8, l.Acquire(ctx, dataset)
		if err == nil {
			continue
		}
		// A renewal whose answer was lost has moved the revision.
		if r, _, lookErr := l.Poll(ctx); lookErr == nil && r.Token != l.mine.Token {
			l.until.Store(nil)
			return errors.New("another node has taken the lease")
		}
		wait = l.duration / 40
		if !l.Held() && ctx.Err() == nil {
			return fmt.Errorf("%w: %w", ErrExpired, err)
		}
	}
	return nil
}

// Release lets another node take the lease at once. The caller must have stopped
// taking writes.
func (l *Lease) Release(ctx context.Context) (err error) {
	l.until.Store(nil)
	// A renewal that was under way may have moved the revision.
	for deadline := time.Now().Add(l.duration / 4); time.Now().Before(deadline); transport.Sleep(ctx, 10*time.Millisecond) {
		if l.seen.Token != l.mine.Token {
			return nil
		}
		if err = l.write(ctx, Record{Version: version, Dataset: l.mine.Dataset}); err == nil {
			return nil
		}
		if _, _, err := l.Poll(ctx); err != nil {
			return err
		}
	}
	return err
}
