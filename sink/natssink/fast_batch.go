package natssink

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file sends a window of messages as a fast batch, which NATS has since 2.14. NATS
// stores each message as it arrives. Once it refuses or misses one, it drops the rest of
// the batch.
//
// The batch is controlled through each message's reply subject:
//
//	INBOX.BATCH.FLOW.GAPS.NUMBER.OPERATION.$FI
//
// BATCH is the batch's id. FLOW is after how many messages NATS should report progress.
// GAPS is "fail", so that a missing message ends the batch. NUMBER counts from 1.

// These end the reply subjects of a fast batch's first, middle and last messages.
const (
	fastStart  = ".0.$FI"
	fastAppend = ".1.$FI"
	fastCommit = ".2.$FI"
)

// fastAnswer is what NATS sends about a fast batch. A progress report has a Type, and
// the final acknowledgement has none.
type fastAnswer struct {
	jetstream.PubAck
	Type  string              `json:"type"`
	Error *jetstream.APIError `json:"error"`
}

// sendFastBatch stores two or more messages as one fast batch.
func (t *Target) sendFastBatch(ctx context.Context, messages []*nats.Msg) error {
	if t.fastAcks == nil {
		inbox, err := t.conn.NATS.SubscribeSync(t.conn.NATS.NewInbox() + ".>")
		if err != nil {
			return err
		}
		t.fastAcks = inbox
	}

	err := t.publishFastBatch(messages)
	if err == nil {
		err = t.awaitFastBatchAck(ctx, len(messages))
	}
	if err != nil {
		// More answers to this batch may still arrive. The next batch gets a new inbox,
		// so that it cannot mistake them for its own.
		_ = t.fastAcks.Unsubscribe() // This fails only once the connection is closed.
		t.fastAcks = nil
	}
	return err
}

// publishFastBatch sends the messages without waiting. Each expects the stream to end
// with the message before it.
func (t *Target) publishFastBatch(messages []*nats.Msg) error {
	inbox := strings.TrimSuffix(t.fastAcks.Subject, ".>")
	replyPrefix := fmt.Sprintf("%s.%s.%d.fail.", inbox, rand.Text()[:batchIDLength], maxWindowMessages)

	for i, msg := range messages {
		operation := fastAppend
		switch i {
		case 0:
			operation = fastStart
		case len(messages) - 1:
			operation = fastCommit
		}
		msg.Reply = replyPrefix + strconv.Itoa(i+1) + operation
		expectLastSeq(msg, t.lastSeq+uint64(i))
		if err := t.conn.NATS.PublishMsg(msg); err != nil {
			return err
		}
	}
	return nil
}

// awaitFastBatchAck waits for the final answer to a batch of count messages.
func (t *Target) awaitFastBatchAck(ctx context.Context, count int) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		msg, err := t.fastAcks.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrNoResponders) {
			return jetstream.ErrNoStreamResponse
		}
		if err != nil {
			return err
		}

		var answer fastAnswer
		if err := json.Unmarshal(msg.Data, &answer); err != nil {
			return fmt.Errorf("the answer to a batch of events cannot be read: %w", err)
		}
		if answer.Error != nil {
			return answer.Error
		}
		if answer.Type == "" {
			return t.recordAck(&answer.PubAck, count)
		}
	}
}
