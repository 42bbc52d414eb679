package transport

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// Fetcher reads a stream's commit groups in order, with one request for each message.
//
// It is slower than a Reader, and cannot wait for messages beyond the stream's end.
// But it needs no JetStream consumer, which a cluster that has just lost a server
// may be unable to create for several seconds.
type Fetcher struct {
	stream   *Stream
	nextSeq  uint64
	unpacker wire.Unpacker
}

// Fetch returns a Fetcher that starts at message seq.
func (s *Stream) Fetch(seq uint64) *Fetcher { return &Fetcher{stream: s, nextSeq: seq} }

// Next returns the next commit group, and the number of its last message. It returns
// ErrSkipped if the stream does not have the next message.
func (f *Fetcher) Next(ctx context.Context) (wire.CommitGroup, uint64, error) {
	for {
		msg, err := f.stream.js.GetMsg(ctx, f.nextSeq)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return wire.CommitGroup{}, 0, ErrSkipped
		}
		if err != nil {
			return wire.CommitGroup{}, 0, f.stream.conn.Explain(err)
		}
		f.nextSeq++

		group, complete, err := f.unpacker.Add(msg.Data)
		if complete || err != nil {
			return group, msg.Sequence, err
		}
	}
}
