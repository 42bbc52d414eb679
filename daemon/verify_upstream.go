package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/verify"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

const (
	// standstillTime is how long a verification waits for a link that does not move.
	standstillTime = 10 * time.Second
	// detourTime is what a write gets to reach a peer that does not follow this
	// node directly.
	detourTime = 3 * time.Second
)

func (i *inspection) compare(ctx context.Context, l link, differ func(binlog.Key, string)) error {
	pace := func(done float64) error { return i.pace(ctx, "comparing", done) }
	if sidecar, ok := l.(*sidecarLink); ok {
		return sidecar.Verify(ctx, func(done float64) { _ = pace(done) }, differ) // it watches ctx itself
	}
	if err := i.catchup(ctx, l, "waiting"); err != nil {
		return err
	}
	before := l.Status()
	url := i.home()
	if at := slices.Index(i.duty.links, l); before.Kind == "mirror" {
		url = i.feeds.mirrors[at]
	}
	address, err := transport.ParseAddress(url)
	if err != nil {
		return err
	}
	conn, err := transport.Dial(address, "verify", i.natsOptions(url))
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := conn.OpenStream(ctx)
	if err != nil {
		return err
	}
	c := verify.Comparison{
		Store: i.store, Pace: pace, OnDifference: differ,
		Source: chunk.Client{Conn: conn, Subject: stream.Subjects.Copy(), Sink: chunk.VerifyPrefix + i.store.State().Node.String()},
		Catchup: func(ctx context.Context) error {
			err := i.catchup(ctx, l, "waiting")
			if err == nil && l.Status().OutOfSyncCount != before.OutOfSyncCount {
				err = errors.New("the link has met a gap and copied again meanwhile: verify once more")
			}
			return err
		},
		Deliver: func(ctx context.Context) error {
			if before.Kind != "mirror" {
				return nil
			}
			return i.deliver(ctx, before.Source)
		},
	}
	return c.Run(ctx)
}

// catchup is the link's Catchup, for as long as the link moves.
func (i *inspection) catchup(ctx context.Context, l link, stage string) error {
	for was, moved := l.Status(), time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := l.Catchup(attempt)
		cancel()
		if err == nil {
			return nil
		}
		s := l.Status()
		if s.Position != was.Position || s.Copy.Cursor != was.Copy.Cursor || s.State == sink.Copy {
			was, moved = s, time.Now()
		}
		if i.Node.duty.Load().role != i.duty.role || s.State == sink.Disconnected || time.Since(moved) > standstillTime {
			return fmt.Errorf("cannot compare with %s, whose link is %s (%s): verify again once it is in SYNC", s.Feed, s.State, s.Reason)
		}
		if !transport.Sleep(ctx, 50*time.Millisecond) || i.pace(ctx, stage, s.Copy.Progress) != nil {
			return ctx.Err()
		}
	}
}

// deliver waits until the mirror at address has merged all that this node has now.
func (i *inspection) deliver(ctx context.Context, address string) error {
	goal := i.store.State().Position
	began := time.Now()
	var seen binlog.Position
	for moved := began; transport.Sleep(ctx, 20*time.Millisecond); {
		sinks := i.duty.source.Sinks()
		at := slices.IndexFunc(sinks, func(s source.SinkStatus) bool { return s.Kind == "mirror" && s.Name == address })
		if at < 0 {
			if time.Since(began) > detourTime {
				return nil
			}
			continue
		}
		switch peer := sinks[at]; {
		case peer.State == string(sink.Sync) && peer.Position.Epoch == goal.Epoch && peer.Position.Seq >= goal.Seq:
			return nil
		case peer.Position != seen:
			seen, moved = peer.Position, time.Now()
		case time.Since(moved) > standstillTime:
			return fmt.Errorf("the mirror at %s does not take this node's writes, and is %s (%s): verify again once it is in SYNC", address, peer.State, peer.Reason)
		}
	}
	return ctx.Err()
}
