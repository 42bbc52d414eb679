package chunk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

const (
	// One request is answered by a burst of chunks. Its budget grows until it
	// fills a long link, and shrinks before it would swamp a slow one.
	minBudget   = 256 << 10
	firstBudget = 2 << 20
	maxBudget   = 16 << 20
	// silence is how long a source may send nothing, not even Working.
	silence = 10 * time.Second
)

// Client asks a feed's source for chunks.
type Client struct {
	Conn    *transport.Conn
	Subject string
	Sink    string
	// Scan reads the rows that the sink has; nil means none.
	Scan func(ctx context.Context, after binlog.Key, visit func(binlog.Row) bool) error
	// Live leaves tombstones out on both sides.
	Live bool
}

// Run hands over the chunks from after to the last key, in order, until take
// returns false.
func (c *Client) Run(ctx context.Context, after binlog.Key, take func(Chunk) bool) error {
	budget := firstBudget
	limit := firstBudget / 4
	for more := true; more && !after.IsEnd(); {
		summary := DigestBuilder{Limit: limit}
		if c.Scan != nil {
			err := c.Scan(ctx, after, func(row binlog.Row) bool { return c.Live && !row.Exists() || summary.Add(row) })
			if err != nil {
				return fmt.Errorf("cannot read the rows to compare: %w", err)
			}
		}
		request := Request{c.Sink, after, uint64(budget), c.Live, summary.Digests()}
		began := time.Now()
		err := c.burst(ctx, request, func(chunk Chunk) bool {
			after, more = chunk.Through, take(chunk)
			return more
		})
		if err != nil {
			return err
		}
		if took := time.Since(began); took < time.Second {
			budget = min(4*budget, maxBudget)
		} else if took > 3*time.Second {
			budget = max(budget/4, minBudget)
		}
		// Digests that the answer did not reach are sent again, so send about as
		// many as it did.
		if used := slices.IndexFunc(request.Digests, func(d Digest) bool { return d.Through.Compare(after) > 0 }); used < 0 {
			limit = min(4*limit, 2*budget)
		} else {
			limit = max(limit/len(request.Digests)*used, rangeBytes)
		}
	}
	return nil
}

func (c *Client) burst(ctx context.Context, request Request, take func(Chunk) bool) error {
	nc := c.Conn.NATS
	sub, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return c.Conn.Explain(err)
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only once the connection is closed
	asked := request.Marshal()
	if err := errors.Join(sub.SetPendingLimits(-1, maxBudget+binlog.MaxCommit), nc.PublishRequest(c.Subject, sub.Subject, asked)); err != nil {
		return c.Conn.Explain(err)
	}
	receiver := Receiver{bytes: len(asked)}
	for at := request.After; ; {
		wait, cancel := context.WithTimeout(ctx, silence)
		msg, err := sub.NextMsgWithContext(wait)
		cancel()
		if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) {
			return c.Conn.ExplainNoAnswer()
		} else if err != nil {
			return c.Conn.Explain(err)
		}
		chunk, whole, err := receiver.Add(msg.Data)
		switch {
		case err != nil:
			return fmt.Errorf("COPY from %s: %w", c.Conn.Address, err)
		case receiver.owesCredit:
			if err := nc.Publish(c.Subject, CreditMessage(c.Sink)); err != nil {
				return c.Conn.Explain(err)
			}
		case !whole:
		case chunk.After.Compare(at) != 0:
			return fmt.Errorf("COPY from %s: a chunk was lost on its way", c.Conn.Address)
		case !take(chunk) || chunk.Last:
			return nil
		default:
			at = chunk.Through
		}
	}
}
