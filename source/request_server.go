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
	maxCopies           = 64
	maxHeartbeatWaiters = 4096
	// handoverHoldoff is how long a source that has just taken the feed keeps it against a
	// promote, which may have been given at the same time as its own.
	handoverHoldoff = 3 * time.Second
)

// requestServer answers the requests that come to a feed's source.
type requestServer struct {
	*Source
	ctx           context.Context
	subjects      transport.Subjects
	subscriptions []*nats.Subscription // these two belong to the publisher's goroutine

	workMu         sync.Mutex
	closed         bool
	copies         map[string]*copyJob
	heartbeatSlots chan struct{}
	workers        sync.WaitGroup
}

func newRequestServer(ctx context.Context, s *Source) *requestServer {
	return &requestServer{Source: s, ctx: ctx, copies: map[string]*copyJob{}, heartbeatSlots: make(chan struct{}, maxHeartbeatWaiters)}
}

func (d *requestServer) isSubscribed() bool { return d.subscriptions != nil }

func (d *requestServer) subscribe(subjects transport.Subjects) error {
	if d.isSubscribed() && d.subjects == subjects {
		return nil
	}
	d.unsubscribe()
	d.subjects = subjects
	for subject, handler := range map[string]nats.MsgHandler{
		subjects.Copy(): d.onCopyRequest, subjects.HeartbeatRequest(): d.onHeartbeatRequest, subjects.Handover(): d.onHandoverRequest, subjects.Report(): d.onSinkReport,
	} {
		// In a queue group, a deposed source and its successor do not both answer.
		sub, err := d.conn.NATS.QueueSubscribe(subject, "source", handler)
		if err != nil {
			d.unsubscribe()
			return err
		}
		d.subscriptions = append(d.subscriptions, sub)
	}
	return nil
}

func (d *requestServer) unsubscribe() {
	for _, sub := range d.subscriptions {
		_ = sub.Unsubscribe() // fails only once the connection is closed
	}
	d.subscriptions = nil
}

// close waits for the work under way, which ends with the desk's context.
func (d *requestServer) close() {
	d.unsubscribe()
	d.workMu.Lock()
	d.closed = true
	d.workMu.Unlock()
	d.workers.Wait()
}

func (d *requestServer) startWorker(work func()) {
	d.workMu.Lock()
	defer d.workMu.Unlock()
	if !d.closed {
		d.workers.Go(work)
	}
}

// reply answers a request. An asker that gets nothing asks again.
func reply(msg *nats.Msg, data []byte) { _ = msg.Respond(data) }

func (d *requestServer) onHeartbeatRequest(msg *nats.Msg) {
	ask, err := wire.Unmarshal[wire.HeartbeatRequest](msg.Data)
	if err != nil {
		return
	}
	// A deposed source does not know what the newest position is.
	since := time.Now().Add(-confirmationLifetime)
	if !ask.Fresh || d.config.Upstream == nil && d.acks.requestOwnershipCheck(since) == nil {
		reply(msg, wire.Marshal(d.heartbeat()))
		return
	}
	select {
	case d.heartbeatSlots <- struct{}{}:
	default:
		return
	}
	d.startWorker(func() {
		defer func() { <-d.heartbeatSlots }()
		ctx, cancel := context.WithTimeout(d.ctx, 10*time.Second)
		defer cancel()
		if (d.config.Upstream == nil || d.config.Upstream.Catchup(ctx) == nil) && d.awaitOwnership(ctx, since) == nil {
			reply(msg, wire.Marshal(d.heartbeat()))
		}
	})
}

// onHandoverRequest hands the feed over: the store stops taking writes, and the answer
// goes out once all that it took is published, or cannot be.
func (d *requestServer) onHandoverRequest(msg *nats.Msg) {
	if _, err := wire.Unmarshal[wire.HeartbeatRequest](msg.Data); err != nil {
		return
	}
	d.mu.Lock()
	fresh := time.Since(d.promotedAt) < handoverHoldoff
	d.mu.Unlock()
	if fresh || d.config.Leader == nil || d.config.Upstream != nil || d.config.Lease != nil {
		reply(msg, wire.Marshal(d.heartbeat()))
		return
	}
	d.mu.Lock()
	d.yielding = true
	d.mu.Unlock()
	d.nudge()
	d.startWorker(func() {
		<-d.ctx.Done()
		beat := d.heartbeat()
		beat.Gone = true
		reply(msg, wire.Marshal(beat))
	})
}

func (d *requestServer) onSinkReport(msg *nats.Msg) {
	if report, err := wire.Unmarshal[wire.SinkReport](msg.Data); err == nil {
		d.sinks.record(report, time.Now())
	}
}

type copyJob struct {
	cancel  context.CancelFunc
	credits chan struct{}
}

func (d *requestServer) grantCredit(sink string) {
	d.workMu.Lock()
	defer d.workMu.Unlock()
	if job := d.copies[sink]; job != nil {
		select {
		case job.credits <- struct{}{}:
		default:
		}
	}
}

func (d *requestServer) onCopyRequest(msg *nats.Msg) {
	if sink, ok := chunk.ParseCredit(msg.Data); ok {
		d.grantCredit(sink)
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
	if !d.addCopyJob(request.Sink, job) {
		cancel()
		reply(msg, chunk.ErrorMessage("the source is busy with other sinks' COPY"))
		return
	}
	d.startWorker(func() {
		defer d.removeCopyJob(request.Sink, job)
		if err := d.serveCopy(ctx, request, msg.Respond, job.credits); err != nil && !errors.Is(err, context.Canceled) {
			reply(msg, chunk.ErrorMessage(err.Error()))
		}
	})
}

// addCopyJob makes job the sink's only one, so that no work piles up for a sink that
// has asked again.
func (d *requestServer) addCopyJob(sink string, job *copyJob) bool {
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

func (d *requestServer) removeCopyJob(sink string, job *copyJob) {
	d.workMu.Lock()
	defer d.workMu.Unlock()
	job.cancel()
	if d.copies[sink] == job {
		delete(d.copies, sink)
	}
}
