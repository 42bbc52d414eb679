package source

import (
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	// runBytes is about the most commits in one run, before compression.
	runBytes = 256 << 10
	// checkInterval is how often an idle source makes sure of its stream.
	checkInterval = time.Second
	retryInterval = 200 * time.Millisecond
	// takeoverTimeout outlasts an election in a NATS cluster.
	takeoverTimeout = 10 * time.Second
)

// gather returns the least time from a message with so many changes to the next.
// Each message costs the broker and every sink a wake-up and a write, so a busy
// source sends fewer, while a lone write goes out at once.
func gather(changes uint64) time.Duration {
	return time.Duration(min(changes, 20)) * 200 * time.Microsecond
}

// errDoubt says that the stream is not as the publisher left it.
var errDoubt = errors.New("the stream has changed")

// publisher is the state of the goroutine that writes the stream. It keeps one
// message in flight, each on the condition that the one before is the stream's
// last: with more, a deposed writer's second message could slip in.
type publisher struct {
	*Source
	desk   *requestServer
	roamer transport.Reconnector

	stream  *transport.Stream
	dataset binlog.DatasetID
	edition binlog.Edition
	at      binlog.Position // where the next commit to send begins
	base    uint64          // as in wire.Header
	marked  bool            // the stream's last message ends at at
	// tail is where the stream's commits end. It differs from at after a jump.
	tail     binlog.Position
	capacity capacity
	claimed  []binlog.Epoch // the terms that this source has tried to open

	leading bool // the store takes writes
	wrote   bool // the feed has been this source's
	bulky   bool // the last run was large
	rewound bool
	broken  bool // a replay met a gap
	stuck   bool // the last append failed, as it does while the broker's disk is full
	sound   bool // the stream has answered as expected since the last failure
}

func (p *publisher) run(ctx context.Context) error {
	defer p.stepDown()
	for failedAt := (time.Time{}); ; {
		err := p.awaitStore(ctx)
		if p.stream == nil && !p.leading {
			// What left the log before this source began is not its to answer for.
			store, _ := p.config.Log.Watch()
			p.tail = store.Oldest
		}
		if err == nil {
			err = p.attach(ctx)
		}
		if err == nil {
			err = p.publish(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case fatal(err):
			return err
		case errors.Is(err, errDoubt):
			continue
		case errors.As(err, &refusal{}):
			p.stepDown()
			p.desk.unsubscribe()
			p.acks.forgetRecent()
			p.setPhase(Refused, err)
		case p.sound:
			// Another writer shows as a failed publish, and must be found at once.
			p.sound = false
			continue
		default:
			// Clients keep writing while NATS is away, but not where it is known
			// that the feed is another's.
			if p.leadsUnasked() && p.Status().State != Refused {
				if err := p.lead(p.term()); err != nil {
					return err
				}
			}
			if p.Status().State != Refused {
				p.setPhase(Disconnected, err)
			}
		}
		// A takeover rests on what was known of the last writer when it began. Only
		// a lease keeps that true.
		if failedAt.IsZero() {
			failedAt = time.Now()
		} else if p.config.Takeover && p.config.Lease == nil && !p.leading && !p.wrote && time.Since(failedAt) > p.takeoverTimeout {
			return &FencedError{"the takeover is given up: " + err.Error()}
		}
		p.setReady()
		if !transport.Sleep(ctx, retryInterval) {
			return nil
		}
	}
}

// leadsUnasked reports whether the store is to open a term now, before the feed
// has it.
func (p *publisher) leadsUnasked() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.config
	if c.Predecessor != nil && c.Predecessor.Seen && !p.wrote {
		return false // the stream decides between nodes that were promoted together
	}
	return c.Leader != nil && !p.leading && !p.yielding && c.Lease == nil && (p.override || !c.Strict && !c.Takeover)
}

// awaitStore waits while a relay's store is being copied.
func (p *publisher) awaitStore(ctx context.Context) error {
	for {
		store, outdated := p.config.Log.Watch()
		if store.Complete() || p.config.Leader != nil && store.Dataset == 0 {
			return nil
		} else if p.config.Leader != nil {
			return leadError{errors.New("a store whose COPY is not finished cannot lead")}
		}
		p.setPhase(Waiting, errors.New("this node's own COPY is not finished"))
		p.setReady()
		select {
		case <-outdated:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// publish sends the log until something is in doubt.
func (p *publisher) publish(ctx context.Context) error {
	if p.leadsUnasked() {
		if err := p.lead(p.term()); err != nil {
			return err
		}
	}
	period := checkInterval
	if p.config.Strict {
		period /= 2 // so that its last proof is at most checkEvery old
	}
	check := time.NewTicker(period)
	defer check.Stop()
	link := p.conn.ConnectionID()
	open := false
	for sent, pause := (time.Time{}), time.Duration(0); ; {
		store, outdated := p.config.Log.Watch()
		waiting := !p.leading && p.config.Leader != nil
		if !waiting && (!store.Complete() || store.Dataset != p.dataset || store.Edition != p.edition) {
			return errDoubt
		}
		if !open && !waiting && p.marked && (!p.stuck || p.at == store.Position) {
			if err := p.takeOffice(); err != nil {
				return err
			}
			open = true
		}
		if p.yieldWanted() && p.leading {
			p.stepDown()
			continue
		}
		var err error
		switch {
		case p.at != store.Position:
			if !p.config.Prompt {
				time.Sleep(pause - time.Since(sent))
			}
			from := p.at
			sent, err = time.Now(), p.sendLog(ctx, store)
			pause = gather(changesBehind(from, p.at))
			if p.at.Seq < store.Position.Seq {
				pause = 0 // there is a backlog, and nothing to gather
			}
		case p.yieldWanted():
			return &FencedError{"another node has asked to take the feed over"}
		case waiting:
			err = p.claim(ctx, store)
		case !p.marked:
			// A sink must find the store's position in the stream, to follow from it.
			mark := binlog.Commit{Prev: p.at, End: p.at, Time: store.CommitTime, Node: store.Node, Mirrored: store.Mirrored, Level: store.Level}
			err = p.send(ctx, store, [][]byte{mark.Append(nil)})
		default:
			select {
			case <-outdated:
			case <-p.wake:
				if p.acks.ownershipCheckWanted() {
					err = p.check(ctx, link)
				}
			case <-check.C:
				if time.Since(sent) >= period {
					// Every sink that connects fetches the last message, so leave a small one.
					err = p.check(ctx, link)
					p.marked = !p.bulky
				}
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			return err
		}
	}
}

// takeOffice begins to answer for the feed.
func (p *publisher) takeOffice() error {
	p.mu.Lock()
	if !p.wrote && (p.config.Takeover || p.override) {
		p.promotedAt = time.Now()
	}
	p.mu.Unlock()
	if err := p.desk.subscribe(p.stream.Subjects); err != nil {
		return p.conn.Explain(err)
	}
	p.mu.Lock()
	p.override = false
	p.mu.Unlock()
	p.wrote = true
	p.setPhase(Publishing, nil)
	p.sendHeartbeat(false)
	p.setReady()
	return nil
}

func (p *publisher) yieldWanted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.yielding
}

func (p *publisher) sendLog(ctx context.Context, store State) error {
	records, err := p.config.Log.Read(p.at, runBytes)
	if errors.Is(err, ErrTrimmed) {
		from := p.at
		// What a store has never been at is behind a COPY of its own, or lost.
		switch store, _ = p.config.Log.Watch(); {
		case !store.contains(from):
			p.beginAfresh(p.stream, store)
		case from.Seq < store.Oldest.Seq:
			p.at = store.Oldest
		default: // the log is damaged there
			p.at = store.Position
		}
		p.marked = false
		p.log.Warn("the outbox does not reach back to the feed's tail; sinks will see the gap and heal", "tail", from, "from", p.at)
		return nil
	} else if err != nil || len(records) == 0 {
		p.stuck = err != nil
		return err
	}
	return p.send(ctx, store, records)
}

func (p *publisher) send(ctx context.Context, store State, records [][]byte) error {
	header, msgs, err := wire.Pack(wire.Header{Dataset: p.dataset, Edition: p.edition, Writer: store.Node, Relayed: p.config.Leader == nil, Base: p.base}, records)
	if err != nil {
		return err
	}
	fits, err := p.fits(ctx, msgs)
	if err != nil {
		return err
	}
	// A gap is noted first, since a message may be stored although its answer is lost.
	missing := gap{after: p.tail, through: header.Prev}
	if !fits {
		missing.through = header.End
	}
	if err := p.noteGap(store, missing); err != nil {
		return err
	}
	p.marked = false
	for _, msg := range msgs {
		began := time.Now()
		err := p.stream.Append(ctx, msg)
		if p.stuck = err != nil; p.stuck {
			return err
		}
		p.prove(began)
	}
	p.at = header.End
	p.tail = header.End
	p.marked = fits
	p.bulky = isBulky(msgs)
	p.acks.add(p.at, p.stream.Last)
	return nil
}

func (p *publisher) prove(began time.Time) {
	p.sound = true
	p.acks.confirmOwnership(began)
}

// check notices a stream that was deleted, rewound or taken over while there
// was nothing to publish.
func (p *publisher) check(ctx context.Context, link uint64) error {
	began := time.Now()
	now, err := p.conn.OpenStream(ctx)
	if err != nil && !errors.Is(err, transport.ErrNoStream) {
		return err
	}
	if err != nil || p.conn.ConnectionID() != link || now.Last != p.stream.Last || now.First > now.Last || !now.Created.Equal(p.stream.Created) {
		return errDoubt
	}
	p.prove(began)
	return nil
}
