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

// These end the reply subjects of a fast batch's first, middle and last messages.
const (
	fastStart  = ".0.$FI"
	fastAppend = ".1.$FI"
	fastCommit = ".2.$FI"
)

// fastAnswer is what NATS sends about a fast batch. The final answer has no type.
type fastAnswer struct {
	jetstream.PubAck
	Type  string              `json:"type"`
	Error *jetstream.APIError `json:"error"`
}

// sendFast stores two or more messages as a fast batch, which NATS has from 2.14
// on. Each message expects the one before, and NATS drops all that follow one
// that it refuses or misses.
func (t *Target) sendFast(ctx context.Context, messages []*nats.Msg) error {
	if t.answers == nil {
		answers, err := t.conn.NATS.SubscribeSync(t.conn.NATS.NewInbox() + ".>")
		if err != nil {
			return err
		}
		t.answers = answers
	}
	err := t.publishFast(messages)
	if err == nil {
		err = t.awaitFast(ctx, len(messages))
	}
	if err != nil {
		// More answers to this batch may follow, and must not be taken for the next one's.
		_ = t.answers.Unsubscribe() // fails only once the connection is closed
		t.answers = nil
	}
	return err
}

func (t *Target) publishFast(messages []*nats.Msg) error {
	// A reply subject is INBOX.BATCH.FLOW.GAPS.NUMBER.OPERATION.$FI, where FLOW is
	// after how many messages NATS should report progress.
	prefix := fmt.Sprintf("%s%s.%d.fail.", strings.TrimSuffix(t.answers.Subject, ">"), rand.Text()[:12], windowMessages)
	for i, msg := range messages {
		operation := fastAppend
		switch i {
		case 0:
			operation = fastStart
		case len(messages) - 1:
			operation = fastCommit
		}
		msg.Reply = prefix + strconv.Itoa(i+1) + operation
		expectLast(msg, t.last+uint64(i))
		if err := t.conn.NATS.PublishMsg(msg); err != nil {
			return err
		}
	}
	return nil
}

func (t *Target) awaitFast(ctx context.Context, count int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		msg, err := t.answers.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrNoResponders) {
			return jetstream.ErrNoStreamResponse
		} else if err != nil {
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
			return t.advance(&answer.PubAck, count)
		}
	}
}
