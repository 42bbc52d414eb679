package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// This file stores the lease's Record in a JetStream KV bucket. The rules of the
// lease are in lease.go.

const (
	// leaseKey is the bucket's only key.
	leaseKey       = "leader"
	bucketMaxBytes = 1 << 20
)

// bucketName returns the name of the bucket that holds a feed's lease.
func bucketName(feed string) string { return transport.StreamName(feed) + "_lease" }

// StreamName returns the name of the stream in which JetStream keeps a feed's lease bucket.
func StreamName(feed string) string { return "KV_" + bucketName(feed) }

// withRequestTimeout limits the time of one exchange with JetStream.
func (l *Lease) withRequestTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, l.duration/requestsPerLease)
}

// openBucket opens the bucket unless it is open, and creates it if there is none.
func (l *Lease) openBucket(ctx context.Context) error {
	if l.bucket != nil {
		return nil
	}
	if err := checkServerVersion(l.conn.NATS.ConnectedServerVersion()); err != nil {
		return err
	}

	name := bucketName(l.conn.Name)
	bucket, err := l.conn.JS.KeyValue(ctx, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		config := jetstream.KeyValueConfig{Bucket: name, Replicas: l.replicas, MaxBytes: bucketMaxBytes}
		bucket, err = l.conn.JS.CreateKeyValue(ctx, config)
	}
	if err != nil {
		return err
	}

	stream, err := l.conn.JS.Stream(ctx, StreamName(l.conn.Name))
	if err != nil {
		return err
	}
	config := &stream.CachedInfo().Config
	needs := transport.Requirements{ReadsLastOnly: true, UsesSubjects: true}
	if _, err := transport.CheckSettings(*config, needs); err != nil {
		return err
	}
	// The bucket's own Get is answered by any replica, even one on a frozen server.
	// So reads go through this handle of the stream, which asks the stream's leader
	// once direct reads are switched off in its cached settings.
	config.AllowDirect = false

	l.bucket = bucket
	l.stream = stream
	return nil
}

// checkServerVersion refuses a NATS server whose conditional writes are not reliable
// in a cluster. It accepts a version that it cannot parse.
func checkServerVersion(version string) error {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	if err == nil && major == 2 && minor < 12 {
		return fmt.Errorf("--failover needs NATS 2.12 or later, whose conditional writes are sound in a cluster: "+
			"upgrade the broker from %s", version)
	}
	return nil
}

// read returns the lease's record, and the revision of its key. The revision is 0 if
// the bucket has nothing under the key.
//
// If someone has deleted the key, read returns the record that this node saw last.
// That record's holder still counts on the lease, so its duration must be waited out.
func (l *Lease) read(ctx context.Context) (record Record, revision uint64, err error) {
	ctx, cancel := l.withRequestTimeout(ctx)
	defer cancel()
	if err := l.openBucket(ctx); err != nil {
		return Record{}, 0, l.conn.Explain(err)
	}

	name := bucketName(l.conn.Name)
	msg, err := l.stream.GetLastMsgForSubject(ctx, "$KV."+name+"."+leaseKey)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return l.seen, 0, nil
	case err != nil:
		l.bucket = nil // The bucket may have been deleted, so open it again next time.
		return Record{}, 0, l.conn.Explain(err)
	case len(msg.Data) == 0:
		return l.seen, msg.Sequence, nil // An empty message is the marker of a deleted key.
	}

	if json.Unmarshal(msg.Data, &record) != nil || record.Version != formatVersion {
		return record, 0, fmt.Errorf(
			"the lease in bucket %s is not in format %d: run the same ssdbjet release on every node", name, formatVersion)
	}
	return record, msg.Sequence, nil
}

// write stores record on the condition that the key still has the revision that this
// node saw last. If it has another, write returns ErrTaken.
func (l *Lease) write(ctx context.Context, record Record) error {
	ctx, cancel := l.withRequestTimeout(ctx)
	defer cancel()
	if err := l.openBucket(ctx); err != nil {
		return l.conn.Explain(err)
	}

	value, _ := json.Marshal(record) // A Record always encodes.
	var revision uint64
	var err error
	if l.seenRevision == 0 {
		revision, err = l.bucket.Create(ctx, leaseKey, value)
	} else {
		revision, err = l.bucket.Update(ctx, leaseKey, value, l.seenRevision)
	}
	if errors.Is(err, jetstream.ErrKeyExists) || errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return ErrTaken
	}
	if err != nil {
		return l.conn.Explain(err)
	}

	l.remember(record, revision)
	return nil
}

// UpdateReplicas gives an existing bucket the number of copies that New was given,
// unless that was 0.
func (l *Lease) UpdateReplicas(ctx context.Context) error {
	ctx, cancel := l.withRequestTimeout(ctx)
	defer cancel()
	stream, err := l.conn.JS.Stream(ctx, StreamName(l.conn.Name))
	if err != nil {
		return l.conn.Explain(err)
	}

	config := stream.CachedInfo().Config
	if l.replicas == 0 || config.Replicas == l.replicas {
		return nil
	}
	config.Replicas = l.replicas
	_, err = l.conn.JS.UpdateStream(ctx, config)
	return l.conn.Explain(err)
}
