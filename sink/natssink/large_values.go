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

// A value that is too large for a message goes into a JetStream object store, and its
// event gets a "value_ref" instead. This file writes such values.

const (
	// largeValueTTL is how long an object store that the Target created keeps a value.
	largeValueTTL = 7 * 24 * time.Hour
	// maxObjectChunk is the largest piece in which a value is sent to the object store.
	maxObjectChunk = 128 << 10
	// minUploadRate, in bytes per second, extends the timeout for a large value.
	minUploadRate = 1 << 20
)

// storeLargeValue stores the value of the event that becomes message seq, and returns
// its reference, BUCKET/OBJECT.
func (t *Target) storeLargeValue(ctx context.Context, seq uint64, value []byte) (string, error) {
	timeout := requestTimeout + time.Duration(len(value)/minUploadRate)*time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	// The hash keeps a name from being used for two different values, so that no put
	// replaces what a subscriber is fetching.
	name := fmt.Sprintf("%d-%.8x", seq, sha256.Sum256(value))
	err := t.putObject(ctx, name, value)
	if err == nil {
		return t.streamName() + "/" + name, nil
	}

	code := transport.ErrorCode(err)
	if transport.IsQuotaError(err) || code == transport.CodeStoreFailed || code == transport.CodeTooManyStreams {
		return "", fmt.Errorf("%w: give the object store %s more room, within the account's quota, "+
			"or raise the broker's max_payload", err, t.streamName())
	}
	return "", t.explain(err)
}

func (t *Target) putObject(ctx context.Context, name string, value []byte) error {
	bucket, err := t.conn.JS.ObjectStore(ctx, t.streamName())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = t.createBucket(ctx)
	}
	if err != nil {
		return err
	}

	chunkSize := min(maxObjectChunk, t.conn.NATS.MaxPayload()/2)
	meta := jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(chunkSize)}}
	_, err = bucket.Put(ctx, meta, bytes.NewReader(value))
	return err
}

// createBucket creates the object store, with the stream's replicas and placement. The
// bucket gets a size limit only if the account requires one.
func (t *Target) createBucket(ctx context.Context) (jetstream.ObjectStore, error) {
	config := jetstream.ObjectStoreConfig{
		Bucket:      t.streamName(),
		Description: "Values too large for the events on " + t.prefix,
		TTL:         largeValueTTL,
		Replicas:    t.info.Config.Replicas,
		Placement:   t.info.Config.Placement,
	}
	bucket, err := t.conn.JS.CreateObjectStore(ctx, config)
	if transport.ErrorCode(err) != transport.CodeMaxBytesRequired {
		return bucket, err
	}

	quota := t.fetchQuota(ctx, config.Replicas)
	err = transport.HalveUntilItFits(quota.defaultSize(), func(size int64) (err error) {
		config.MaxBytes = size
		bucket, err = t.conn.JS.CreateObjectStore(ctx, config)
		return err
	})
	return bucket, err
}
