package chunk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// answerTimeout is how long a source may send nothing, not even a keepalive, before
// the client gives up on a request.
const answerTimeout = 10 * time.Second

// Client is the sink's side of a COPY. It sends requests to a feed's source, and
// receives the chunks that answer them.
type Client struct {
	Conn *transport.Conn
	// Subject is the feed's subject for COPY requests.
	Subject string
	// Sink identifies this client in its requests.
	Sink string
	// Scan visits the sink's own rows above after, in key order. If it is nil, the
	// sink counts as empty, and the source sends every row.
	Scan func(ctx context.Context, after binlog.Key, visit func(binlog.Row) bool) error
	// SkipTombstones makes both the sink and the source leave tombstones out.
	SkipTombstones bool
}

// Run requests the chunks for all keys above after, and passes them to handle in
// key order. It stops early, without an error, if handle returns false.
func (c *Client) Run(ctx context.Context, after binlog.Key, handle func(Chunk) bool) error {
	pace := newPacer()
	wantsMore := true
	for wantsMore && !after.IsEnd() {
		digests, err := c.computeDigests(ctx, after, pace.digestLimit)
		if err != nil {
			return err
		}

		start := time.Now()
		err = c.exchange(ctx, c.newRequest(after, pace.budget, digests), func(chunk Chunk) bool {
			after = chunk.Through
			wantsMore = handle(chunk)
			return wantsMore
		})
		if err != nil {
			return err
		}
		pace.adjust(digests, after, time.Since(start))
	}
	return nil
}

// Fetch visits all of the source's rows above after, up to and including through,
// whether or not the sink has them.
func (c *Client) Fetch(ctx context.Context, after, through binlog.Key, visit func(binlog.Row)) error {
	for after.Compare(through) < 0 {
		// In practice no range hashes to 0, so the source finds that this one differs.
		digests := []Digest{{Through: through, Sum: 0}}
		err := c.exchange(ctx, c.newRequest(after, initialBudget, digests), func(chunk Chunk) bool {
			for _, span := range chunk.Spans {
				for _, row := range span.Rows {
					visit(row)
				}
			}
			after = chunk.Through
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// computeDigests describes about limit bytes of the sink's rows above after.
func (c *Client) computeDigests(ctx context.Context, after binlog.Key, limit int) ([]Digest, error) {
	builder := DigestBuilder{Limit: limit}
	if c.Scan == nil {
		return builder.Digests(), nil
	}
	err := c.Scan(ctx, after, func(row binlog.Row) bool {
		if c.SkipTombstones && !row.Exists() {
			return true
		}
		return builder.Add(row)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the rows to compare: %w", err)
	}
	return builder.Digests(), nil
}

func (c *Client) newRequest(after binlog.Key, budget int, digests []Digest) Request {
	return Request{Sink: c.Sink, After: after, Budget: uint64(budget), SkipTombstones: c.SkipTombstones, Digests: digests}
}

// exchange sends one request, and passes the chunks of its answer to handle. It
// returns after the last chunk, or when handle returns false.
func (c *Client) exchange(ctx context.Context, request Request, handle func(Chunk) bool) error {
	nc := c.Conn.NATS
	inbox, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return c.Conn.Explain(err)
	}
	defer func() { _ = inbox.Unsubscribe() }() // This fails only once the connection is closed.

	// The inbox must be able to buffer an entire answer, which can exceed its budget
	// by one very large row.
	const anyMessageCount = -1
	limitErr := inbox.SetPendingLimits(anyMessageCount, maxBudget+binlog.MaxCommit)
	encoded := request.Marshal()
	publishErr := nc.PublishRequest(c.Subject, inbox.Subject, encoded)
	if err := errors.Join(limitErr, publishErr); err != nil {
		return c.Conn.Explain(err)
	}

	receiver := Receiver{bytes: len(encoded)}
	reached := request.After
	for {
		chunk, err := c.receiveChunk(ctx, inbox, &receiver)
		if err != nil {
			return err
		}
		// Answers travel over core NATS, which can lose messages.
		if chunk.After.Compare(reached) != 0 {
			return fmt.Errorf("COPY from %s: a chunk was lost on its way", c.Conn.Address)
		}
		if !handle(chunk) || chunk.Last {
			return nil
		}
		reached = chunk.Through
	}
}

// receiveChunk reads messages until they complete a chunk, and sends the credits
// that the source waits for.
func (c *Client) receiveChunk(ctx context.Context, inbox *nats.Subscription, receiver *Receiver) (Chunk, error) {
	for {
		waitCtx, cancel := context.WithTimeout(ctx, answerTimeout)
		msg, err := inbox.NextMsgWithContext(waitCtx)
		cancel()
		if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) {
			return Chunk{}, c.Conn.ExplainNoAnswer()
		}
		if err != nil {
			return Chunk{}, c.Conn.Explain(err)
		}

		chunk, complete, err := receiver.Add(msg.Data)
		switch {
		case err != nil:
			return Chunk{}, fmt.Errorf("COPY from %s: %w", c.Conn.Address, err)
		case receiver.creditDue:
			if err := c.Conn.NATS.Publish(c.Subject, CreditMessage(c.Sink)); err != nil {
				return Chunk{}, c.Conn.Explain(err)
			}
		case complete:
			return chunk, nil
		}
	}
}
