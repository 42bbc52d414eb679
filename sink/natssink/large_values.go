package natssink

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// valueLife is how long a new bucket keeps a large value.
const valueLife = 7 * 24 * time.Hour

// store puts the value of message seq into the object store, and returns
// BUCKET/OBJECT.
func (t *Target) store(ctx context.Context, seq uint64, value []byte) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience+time.Duration(len(value)>>20)*time.Second)
	defer cancel()
	bucket, err := t.conn.JS.ObjectStore(ctx, t.name())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = t.createBucket(ctx)
	}
	// A name is never used twice, so no put replaces what a reader is fetching.
	name := fmt.Sprintf("%d-%.8x", seq, sha256.Sum256(value))
	if err == nil {
		options := &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(128<<10, t.conn.NATS.MaxPayload()/2))}
		_, err = bucket.Put(ctx, jetstream.ObjectMeta{Name: name, Opts: options}, bytes.NewReader(value))
	}
	code := transport.ErrorCode(err)
	switch {
	case err == nil:
		return t.name() + "/" + name, nil
	case transport.IsQuotaError(err), code == codeStoreFailed, code == codeTooManyStreams:
		return "", fmt.Errorf("%w: give the object store %s more room, within the account's quota, or raise the broker's max_payload", err, t.name())
	}
	return "", t.explain(err)
}

// createBucket makes the object store beside the stream. It has a size only if
// the account demands one.
func (t *Target) createBucket(ctx context.Context) (jetstream.ObjectStore, error) {
	config := jetstream.ObjectStoreConfig{
		Bucket:      t.name(),
		Description: "Values too large for the events on " + t.prefix,
		TTL:         valueLife,
		Replicas:    t.info.Config.Replicas,
		Placement:   t.info.Config.Placement,
	}
	bucket, err := t.conn.JS.CreateObjectStore(ctx, config)
	if transport.ErrorCode(err) != codeMaxBytesRequired {
		return bucket, err
	}
	quota := t.quotaIfKnown(ctx, config.Replicas)
	err = createFitting(quota.defaultSize(), func(size int64) error {
		config.MaxBytes = size
		bucket, err = t.conn.JS.CreateObjectStore(ctx, config)
		return err
	})
	return bucket, err
}
