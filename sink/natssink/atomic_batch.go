package natssink

import (
	"context"
	"crypto/rand"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

const (
	// maxAtomicBatch is the most messages that NATS takes in one by default.
	maxAtomicBatch = 1000

	batchIDHeader       = "Nats-Batch-Id"
	batchSequenceHeader = "Nats-Batch-Sequence"
	batchCommitHeader   = "Nats-Batch-Commit"
)

// sendAtomic stores messages as atomic batches, which NATS has from 2.12 on. They
// are slower than fast ones, since NATS sets each aside until it is whole.
func (t *Target) sendAtomic(ctx context.Context, messages []*nats.Msg) error {
	for len(messages) > 0 {
		batch := messages[:min(len(messages), t.atomicLimit)]
		err := t.commitAtomic(ctx, batch)
		switch transport.ErrorCode(err) {
		case codeBatchTooLarge:
			if len(batch) > 1 {
				t.atomicLimit = len(batch) / 2
				continue
			}
		case codeBatchIncomplete, codeUnsupportedInBatch, codeStoreFailed:
			// One at a time, those that can be stored are, and a refusal names its cause.
			err = t.sendEach(ctx, batch)
		}
		if err != nil {
			return err
		}
		messages = messages[len(batch):]
	}
	return nil
}

// commitAtomic sends one batch, which NATS stores in one piece if the stream ends
// where its first message expects.
func (t *Target) commitAtomic(ctx context.Context, batch []*nats.Msg) error {
	// The messages may be sent again in another way.
	defer func() {
		for _, msg := range batch {
			msg.Header.Del(batchIDHeader)
			msg.Header.Del(batchSequenceHeader)
			msg.Header.Del(batchCommitHeader)
		}
	}()
	id := rand.Text()[:12]
	for i, msg := range batch {
		msg.Header.Set(batchIDHeader, id)
		msg.Header.Set(batchSequenceHeader, strconv.Itoa(i+1))
	}
	expectLast(batch[0], t.last)
	last := len(batch) - 1
	for _, msg := range batch[:last] {
		if err := t.conn.NATS.PublishMsg(msg); err != nil {
			return err
		}
	}
	batch[last].Header.Set(batchCommitHeader, "1")
	return t.request(ctx, batch[last], len(batch))
}
