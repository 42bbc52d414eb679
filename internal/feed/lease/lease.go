// Package lease elects the leader of a failover group, which is the one node that
// may write the group's feed. The leader holds a lease: a key in a JetStream KV
// bucket, which it renews by conditional writes.
//
// Two rules keep two nodes from holding the lease at once:
//
//   - Only a successful conditional write proves anything, because a read may be stale.
//   - Clocks of different nodes are never compared. The holder counts the lease's
//     duration from before it sent its write. Every other node counts it from after it
//     first saw that write. Each uses its own monotonic clock, so the holder's time
//     always runs out first.
//
// Start with Lease. Members, which is independent of it, lets the nodes compare their
// data. Which node tries to take the lease is decided in package daemon.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// formatVersion is the version of the JSON of Record and of Member.
const formatVersion = 1

// These say how many times something fits into the lease's duration. Several attempts
// to renew must fit, so that one lost request does not cost the lease.
const (
	renewalsPerLease = 8  // The interval between renewals.
	retriesPerLease  = 40 // The interval after a renewal that failed.
	requestsPerLease = 4  // The timeout of one exchange with JetStream.
)

const releaseRetryInterval = 10 * time.Millisecond

var (
	// ErrTaken says that the lease has been written since this node last saw it.
	ErrTaken = errors.New("the lease has changed")
	// ErrExpired says that a lease has run out, although no other node is known to
	// have taken it.
	ErrExpired = errors.New("the lease could not be renewed")
)

// Record is the value that is stored in the lease's key, as JSON.
type Record struct {
	Version int `json:"version"`
	// Token identifies the holder. It is empty if the lease has been released.
	Token string `json:"token"`
	// Address is where clients connect to the holder.
	Address string `json:"address"`
	// Dataset is the holder's dataset. It stays in a released lease, so that a node
	// without data knows that the group has some.
	Dataset binlog.DatasetID `json:"dataset"`
	// Millis is the lease's duration in milliseconds.
	Millis int64 `json:"millis"`
}

// Lease is one node's view of the lease. Held and UpdateReplicas may be called at any
// time. Calls of the other methods must not overlap.
type Lease struct {
	conn     *transport.Conn
	replicas int
	duration time.Duration
	// own is the record that this node writes to take or renew the lease.
	own Record

	// bucket is nil until it has been opened. stream is the stream behind it.
	bucket jetstream.KeyValue
	stream jetstream.Stream

	// seen is the latest record that this node has read or written, and seenAt is
	// when it first saw that revision of it.
	seen         Record
	seenRevision uint64
	seenAt       time.Time

	// heldUntil is when this node's hold on the lease ends, or nil if it has none.
	heldUntil atomic.Pointer[time.Time]
}

// New returns a view of the lease on conn's feed, for a node whose clients connect at
// address. replicas is how many copies the bucket should have, or 0 for the default.
func New(conn *transport.Conn, address string, duration time.Duration, replicas int) *Lease {
	return &Lease{
		conn:     conn,
		replicas: replicas,
		duration: duration,
		own: Record{
			Version: formatVersion,
			Token:   rand.Text(),
			Address: address,
			Millis:  duration.Milliseconds(),
		},
	}
}

// Poll reads the lease. It is vacant, so that this node may try to take it, if it is
// released, is this node's own, or has not been renewed for its duration.
func (l *Lease) Poll(ctx context.Context) (record Record, vacant bool, err error) {
	record, revision, err := l.read(ctx)
	if err != nil {
		return record, false, err
	}
	if revision != l.seenRevision || record != l.seen {
		l.remember(record, revision)
	}

	released := record.Token == ""
	expired := time.Since(l.seenAt) > time.Duration(record.Millis)*time.Millisecond
	return record, released || l.Owns(record) || expired, nil
}

func (l *Lease) remember(record Record, revision uint64) {
	l.seen = record
	l.seenRevision = revision
	l.seenAt = time.Now()
}

// Acquire takes a lease that Poll found vacant, or renews one that this node holds.
// It returns ErrTaken if the lease has been written in the meantime.
func (l *Lease) Acquire(ctx context.Context, dataset binlog.DatasetID) error {
	// The holder gives up a tenth of the duration, in case the other nodes' clocks
	// run faster than its own.
	heldUntil := time.Now().Add(l.duration * 9 / 10)
	l.own.Dataset = dataset
	if err := l.write(ctx, l.own); err != nil {
		return err
	}
	l.heldUntil.Store(&heldUntil)
	return nil
}

// Owns reports whether this Lease wrote the record.
func (l *Lease) Owns(record Record) bool { return record.Token == l.own.Token }

// Held reports whether this node holds the lease, so that no other node can have it yet.
func (l *Lease) Held() bool {
	heldUntil := l.heldUntil.Load()
	return heldUntil != nil && time.Now().Before(*heldUntil)
}

// KeepAlive renews the lease until ctx ends, and then returns nil. If the lease is
// lost before that, it returns the reason.
//
// Before each renewal it calls check, which returns the node's dataset, or an error
// if the node should stop renewing.
func (l *Lease) KeepAlive(ctx context.Context, check func() (binlog.DatasetID, error)) error {
	wait := l.duration / renewalsPerLease
	for transport.Sleep(ctx, wait) {
		dataset, err := check()
		if err != nil {
			return err
		}
		renewErr := l.Acquire(ctx, dataset)
		if renewErr == nil {
			wait = l.duration / renewalsPerLease
			continue
		}

		// The renewal may have been stored although its answer was lost. Reading the
		// lease gives the next attempt the new revision, or shows another holder.
		record, _, pollErr := l.Poll(ctx)
		if pollErr == nil && !l.Owns(record) {
			l.heldUntil.Store(nil)
			return errors.New("another node has taken the lease")
		}
		if !l.Held() && ctx.Err() == nil {
			return fmt.Errorf("%w: %w", ErrExpired, renewErr)
		}
		wait = l.duration / retriesPerLease
	}
	return nil
}

// Release lets another node take the lease at once. The caller must already have
// stopped accepting writes.
func (l *Lease) Release(ctx context.Context) error {
	l.heldUntil.Store(nil)

	var writeErr error
	deadline := time.Now().Add(l.duration / requestsPerLease)
	for time.Now().Before(deadline) {
		if !l.Owns(l.seen) {
			return nil
		}
		writeErr = l.write(ctx, Record{Version: formatVersion, Dataset: l.own.Dataset})
		if writeErr == nil {
			return nil
		}
		// A renewal that was still in flight may have changed the revision.
		if _, _, err := l.Poll(ctx); err != nil {
			return err
		}
		transport.Sleep(ctx, releaseRetryInterval)
	}
	return writeErr
}
