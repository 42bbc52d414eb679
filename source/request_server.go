package source

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	// maxCopies bounds the requests for chunks that are worked on at once, and
	// maxAsks those that wait for a fresh position.
	maxCopies = 64
	maxAsks   = 4096
	// holdTime is how long a source that has just taken the feed keeps it against a
	// promote, which may have been given at the same time as its own.
	holdTime = 3 * time.Second
)

// desk answers the requests that come to a feed's source.
type desk struct {
	*Source
	ctx      context.Context
	subjects transport.Subjects
	subs     []*nats.Subscription // these two belong to the publisher's goroutine

	workMu  sync.Mutex
	closed  bool
	copies  map[string]*copyJob
	asks    chan struct{}
	workers sync.WaitGroup
}

func newDesk(ctx context.Context, s *Source) *desk {
	return &desk{Source: s, ctx: ctx, copies: map[string]*copyJob{}, asks: make(chan struct{}, maxAsks)}
}

func (d *desk) isOpen() bool { return d.subs != nil }

func (d *desk) open(subjects transport.Subjects) error {
	if d.isOpen() && d.subjects == subjects {
		return nil
	}
	d.shut()
	d.subjects = subjects
	for subject, handler := range map[string]nats.MsgHandler{
		subjects.Copy(): d.onCopy, subjects.HeartbeatRequest(): d.onAsk, subjects.Handover(): d.onYield, subjects.Report(): d.onReport,
	} {
		// In a queue group, a deposed source and its successor do not both answer.
		sub, err := d.conn.NATS.QueueSubscribe(subject, "source", handler)
		if err != nil {
			d.shut()
			return err
		}
		d.subs = append(d.subs, sub)
	}
	return nil
}

func (d *desk) shut() {
	for _, sub := range d.subs {
		_ = sub.Unsubscribe() // fails only once the connection is closed
	}
	d.subs = nil
}

// close waits for the work under way, which ends with the desk's context.
func (d *desk) close() {
	d.shut()
	d.workMu.Lock()
	d.closed = true
	d.workMu.Unlock()
	d.workers.Wait()
}

func (d *desk) start(work func()) {
	d.workMu.Lock()
	defer d.workMu.Unlock()
	if !d.closed {
		d.workers.Go(work)
	}
}

// reply answers a request. An asker that gets nothing asks again.
func reply(msg *nats.Msg, data []byte) { _ = msg.Respond(data) }

func (d *desk) onAsk(msg *nats.Msg) {
	ask, err := wire.Unmarshal[wire.HeartbeatRequest](msg.Data)
	if err != nil {
		return
	}
	// A deposed source does not know what the newest position is.
	since := time.Now().Add(-proofAge)
	if !ask.Fresh || d.config.Upstream == nil && d.acks.doubt(since) == nil {
		reply(msg, wire.Marshal(d.currentBeat()))
		return
	}
	select {
	case d.asks <- struct{}{}:
	default:
		return
	}
	d.start(func() {
		defer func() { <-d.asks }()
		ctx, cancel := context.WithTimeout(d.ctx, 10*time.Second)
		defer cancel()
		if (d.config.Upstream == nil || d.config.Upstream.Catchup(ctx) == nil) && d.awaitProof(ctx, since) == nil {
			reply(msg, wire.Marshal(d.currentBeat()))
		}
	})
}

// onYield hands the feed over: the store stops taking writes, and the answer
// goes out once all that it took is published, or cannot be.
func (d *desk) onYield(msg *nats.Msg) {
	if _, err := wire.Unmarshal[wire.HeartbeatRequest](msg.Data); err != nil {
		return
	}
	d.mu.Lock()
	fresh := time.Since(d.promotedAt) < holdTime
	d.mu.Unlock()
	if fresh || d.config.Leader == nil || d.config.Upstream != nil || d.config.Lease != nil {
		reply(msg, wire.Marshal(d.currentBeat()))
		return
	}
	d.mu.Lock()
	d.yielding = true
	d.mu.Unlock()
	d.nudge()
	d.start(func() {
		<-d.ctx.Done()
		beat := d.currentBeat()
		beat.Gone = true
		reply(msg, wire.Marshal(beat))
	})
}

func (d *desk) onReport(msg *nats.Msg) {
	if report, err := wire.Unmarshal[wire.SinkReport](msg.Data); err == nil {
		d.sinks.note(report, time.Now())
	}
}

type copyJob struct {
	cancel  context.CancelFunc
	credits chan struct{}
}

func (d *desk) credit(sink string) {
	d.workMu.Lock()
	defer d.workMu.Unlock()
	if job := d.copies[sink]; job != nil {
		select {
		case job.credits <- struct{}{}:
		default:
		}
	}
}

func (d *desk) onCopy(msg *nats.Msg) {
	if sink, ok := chunk.ParseCredit(msg.Data); ok {
		d.credit(sink)
		return
	}
	request, err := chunk.ParseRequest(msg.Data)
	if err != nil {
		reply(msg, chunk.ErrorMessage("the source cannot read the COPY request: "+err.Error()))
		return
	}
	// A sound replica would be marked as wrong, and could then not take over.
	if d.config.Flaw != nil && strings.HasPrefix(request.Sink, chunk.VerifyPrefix) {
		if flaw := d.config.Flaw(); flaw != nil {
			reply(msg, chunk.ErrorMessage("the source's own data is wrong, so a comparison proves nothing: mend the source or promote a replica; the source says: "+flaw.Error()))
			return
		}
	}
	ctx, cancel := context.WithCancel(d.ctx)
	job := &copyJob{cancel, make(chan struct{}, chunk.Window)}
	if !d.admit(request.Sink, job) {
		cancel()
		reply(msg, chunk.ErrorMessage("the source is busy with other sinks' COPY"))
		return
	}
	d.start(func() {
		defer d.dismiss(request.Sink, job)
		if err := d.answer(ctx, request, msg.Respond, job.credits); err != nil && !errors.Is(err, context.Canceled) {
			reply(msg, chunk.ErrorMessage(err.Error()))
		}
	})
}

// admit makes job the sink's only one, so that no work piles up for a sink that
// has asked again.
func (d *desk) admit(sink string, job *copyJob) bool {
	d.workMu.Lock()
	defer d.workMu.Unlock()
	if old := d.copies[sink]; old != nil {
		old.cancel()
	} else if len(d.copies) >= maxCopies {
		return false
	}
	d.copies[sink] = job
	return true
}

func (d *desk) dismiss(sink string, job *copyJob) {
	d.workMu.Lock()
	defer d.workMu.Unlock()
	job.cancel()
	if d.copies[sink] == job {
		delete(d.copies, sink)
	}
}
