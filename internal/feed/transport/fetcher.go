package transport

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// Fetcher reads runs as a Reader does, but asks for each message. That is slower
// and needs no consumer, which a cluster that has just lost a server may be
// unable to make for some seconds. It cannot read beyond the stream's Last.
type Fetcher struct {
	stream   *Stream
	next     uint64
	unpacker wire.Unpacker
}

// Fetch returns a Fetcher at message seq.
func (s *Stream) Fetch(seq uint64) *Fetcher { return &Fetcher{stream: s, next: seq} }

// Next is Reader.Next.
func (f *Fetcher) Next(ctx context.Context) (wire.CommitGroup, uint64, error) {
	for {
		msg, err := f.stream.js.GetMsg(ctx, f.next)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return wire.CommitGroup{}, 0, ErrSkipped
		} else if err != nil {
			return wire.CommitGroup{}, 0, f.stream.conn.Explain(err)
		}
		f.next++
		if run, whole, err := f.unpacker.Add(msg.Data); whole || err != nil {
			return run, msg.Sequence, err
		}
	}
}
