package chunk

import (
	"context"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Fetch visits all the source's rows above after, up to through.
func (c *Client) Fetch(ctx context.Context, after, through binlog.Key, visit func(binlog.Row)) (err error) {
	for err == nil && after.Compare(through) < 0 {
		// No range has the digest 0, so this one travels.
		err = c.burst(ctx, Request{c.Sink, after, firstBudget, c.Live, []Digest{{Through: through}}}, func(chunk Chunk) bool {
			for _, span := range chunk.Spans {
				for _, row := range span.Rows {
					visit(row)
				}
			}
			after = chunk.Through
			return true
		})
	}
	return err
}
