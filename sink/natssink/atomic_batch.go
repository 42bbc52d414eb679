package natssink

import (
	"context"
	"crypto/rand"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// This file sends a window of messages as atomic batches, which NATS has since 2.12.
// NATS stores such a batch entirely or not at all. It is slower than a fast batch,
// because NATS sets the messages aside until the last has arrived.

const (
	// maxAtomicBatch is NATS's default limit on the messages of one atomic batch.
	maxAtomicBatch = 1000
	// batchIDLength is the length of the random id of an atomic or a fast batch.
	batchIDLength = 12

	batchIDHeader       = "Nats-Batch-Id"
	batchSequenceHeader = "Nats-Batch-Sequence"
	batchCommitHeader   = "Nats-Batch-Commit"
)

// sendAtomicBatches stores messages in as many atomic batches as they need.
func (t *Target) sendAtomicBatches(ctx context.Context, messages []*nats.Msg) error {
	for len(messages) > 0 {
		batch := messages[:min(len(messages), t.atomicBatchLimit)]
		err := t.sendAtomicBatch(ctx, batch)
		switch transport.ErrorCode(err) {
		case transport.CodeBatchTooLarge:
			// This server has a lower limit than the default.
			if len(batch) > 1 {
				t.atomicBatchLimit = len(batch) / 2
				continue
			}
		case transport.CodeBatchIncomplete, transport.CodeUnsupportedInBatch, transport.CodeStoreFailed:
			// Sending the messages singly stores those that can be stored, and the error
			// for the first that cannot then names the actual cause.
			err = t.sendOneByOne(ctx, batch)
		}
		if err != nil {
			return err
		}
		messages = messages[len(batch):]
	}
	return nil
}

// sendAtomicBatch sends one batch. NATS stores it if the stream still ends at the
// Target's lastSeq.
func (t *Target) sendAtomicBatch(ctx context.Context, batch []*nats.Msg) error {
	// After a failure the same messages may be sent again, in another batch or singly.
	defer func() {
		for _, msg := range batch {
			msg.Header.Del(batchIDHeader)
			msg.Header.Del(batchSequenceHeader)
			msg.Header.Del(batchCommitHeader)
		}
	}()

	id := rand.Text()[:batchIDLength]
	for i, msg := range batch {
		msg.Header.Set(batchIDHeader, id)
		msg.Header.Set(batchSequenceHeader, strconv.Itoa(i+1))
	}
	expectLastSeq(batch[0], t.lastSeq)

	// Only the last message, which commits the batch, gets an answer.
	last := len(batch) - 1
	for _, msg := range batch[:last] {
		if err := t.conn.NATS.PublishMsg(msg); err != nil {
			return err
		}
	}
	batch[last].Header.Set(batchCommitHeader, "1")
	return t.publishAndAwaitAck(ctx, batch[last], len(batch))
}
