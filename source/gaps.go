package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// ErrGap says that a commit is in the store, and that the stream has gone on
// without it. Sinks get its rows by COPY.
var ErrGap = errors.New("the commit was too large for the stream, or left the log before it was published")

// gap is commits that the stream has never held whole: those that end beyond
// after, and no later than through.
type gap struct{ after, through binlog.Position }

// gapList lists a source's gaps, the oldest first.
type gapList []gap

const maxGaps = 64

// with returns the list with one more gap. The two oldest are joined when it is
// full, so that no commit is ever taken for stored by mistake.
func (list gapList) with(g gap) gapList {
	if len(list) == maxGaps {
		list[1].after = list[0].after
		list = slices.Delete(list, 0, 1)
	}
	return append(list, g)
}

// overlaps reports whether a gap holds the commit that ends at p, or any commit between
// after and p.
func (list gapList) overlaps(store State, after, p binlog.Position) bool {
	for _, g := range list {
		beginsEarlier := !store.covers(g.after, p)
		holdsP := store.covers(g.through, p)
		endsInBetween := after != p && store.contains(g.through) && !store.covers(after, g.through)
		if beginsEarlier && (holdsP || endsInBetween) {
			return true
		}
	}
	return false
}

// noteGap records the commits that the next run leaves out, if there are any. Every
// run passes here, so no jump of the publisher's can count as an acknowledgement.
func (p *publisher) noteGap(store State, g gap) error {
	if store.covers(g.after, g.through) {
		return nil
	}
	p.acks.addGap(g)
	p.tail = g.through
	// A write that changes nothing is confirmed at the store's position. That must
	// not stay in the gap until something else is written.
	now, _ := p.config.Log.Watch()
	if p.config.Strict && p.config.Prompt && p.leading && now.Position == g.through {
		return p.lead(p.term())
	}
	return nil
}

const (
	// bulkyBytes is the size above which a message counts as large.
	bulkyBytes = 16 << 10
	// messageOverhead is more than the broker adds to a message that it stores.
	messageOverhead = 256
	// capacityAge is how long the stream's limit is trusted for runs of one message.
	capacityAge = 10 * time.Second
	lookUpTime  = 3 * time.Second
)

func isBulky(msgs [][]byte) bool { return len(msgs) > 1 || len(msgs[0]) > bulkyBytes }

// capacity is the stream's max_bytes, which is not positive if there is no limit.
type capacity struct {
	bytes  int64
	readAt time.Time
}

// fits reports whether the stream can hold a run whole. One that cannot still
// acknowledges every part, and drops the first to make room for the last.
func (p *publisher) fits(ctx context.Context, msgs [][]byte) (bool, error) {
	if !isBulky(msgs) {
		return true, nil
	}
	if len(msgs) > 1 || time.Since(p.capacity.readAt) > capacityAge {
		info, err := p.streamInfo(ctx)
		if err != nil {
			return false, err
		}
		p.capacity = capacity{bytes: info.Config.MaxBytes, readAt: time.Now()}
	}
	var size int64
	for _, msg := range msgs {
		size += int64(len(msg) + messageOverhead)
	}
	return p.capacity.bytes <= 0 || size <= p.capacity.bytes, nil
}

func (p *publisher) streamInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTime)
	defer cancel()
	stream, err := p.conn.JS.Stream(ctx, transport.StreamName(p.conn.Name))
	if err != nil {
		return nil, p.conn.Explain(err)
	}
	return stream.CachedInfo(), nil
}
