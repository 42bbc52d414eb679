package source

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	// maxHeartbeatWaiters bounds the requests that wait for a fresh heartbeat, and
	// freshHeartbeatTimeout how long each waits.
	maxHeartbeatWaiters   = 4096
	freshHeartbeatTimeout = 10 * time.Second

	// handoverHoldoff is how long a source that has just taken the feed refuses to hand
	// it over. The request may come from a node that was promoted at the same time.
	handoverHoldoff = 3 * time.Second

	// queueGroup makes NATS give each request to one source only, so that a deposed
	// source and its successor do not both answer.
	queueGroup = "source"
)

// requestServer answers the messages that sinks send to a feed's source: requests for a
// heartbeat, for a handover and for COPY (see copy_jobs.go), and reports of their status.
// Work that may block runs on a worker, so that it does not hold up the subscription.
type requestServer struct {
	*Source
	ctx context.Context // It ends once the publisher has stopped.
	// heartbeatSlots has an element for each request that waits for a fresh heartbeat.
	heartbeatSlots chan struct{}

	// Only the publisher's goroutine uses these two.
	subscribedTo  transport.Subjects
	subscriptions []*nats.Subscription

	workMu   sync.Mutex // It guards draining and copyJobs.
	draining bool
	copyJobs map[string]*copyJob // The key is the sink's id.
	workers  sync.WaitGroup
}

func newRequestServer(ctx context.Context, s *Source) *requestServer {
	return &requestServer{
		Source:         s,
		ctx:            ctx,
		heartbeatSlots: make(chan struct{}, maxHeartbeatWaiters),
		copyJobs:       map[string]*copyJob{},
	}
}

// subscribe begins to take requests on the feed's subjects, unless it already does.
// After an error the server has no subscriptions.
func (r *requestServer) subscribe(subjects transport.Subjects) error {
	if r.subscriptions != nil && r.subscribedTo == subjects {
		return nil
	}
	r.unsubscribe()
	r.subscribedTo = subjects

	handlers := map[string]nats.MsgHandler{
		subjects.Copy():             r.onCopyRequest,
		subjects.HeartbeatRequest(): r.onHeartbeatRequest,
		subjects.Handover():         r.onHandoverRequest,
		subjects.Report():           r.onSinkReport,
	}
	for subject, handler := range handlers {
		subscription, err := r.conn.NATS.QueueSubscribe(subject, queueGroup, handler)
		if err != nil {
			r.unsubscribe()
			return err
		}
		r.subscriptions = append(r.subscriptions, subscription)
	}
	return nil
}

func (r *requestServer) unsubscribe() {
	for _, subscription := range r.subscriptions {
		_ = subscription.Unsubscribe() // This fails only once the connection is closed.
	}
	r.subscriptions = nil
}

// close stops taking requests, and waits for the workers. The server's context must
// have ended, since that is what stops them.
func (r *requestServer) close() {
	r.unsubscribe()
	r.workMu.Lock()
	r.draining = true
	r.workMu.Unlock()
	r.workers.Wait()
}

// startWorker runs work on a goroutine, unless the server is being closed.
func (r *requestServer) startWorker(work func()) {
	r.workMu.Lock()
	defer r.workMu.Unlock()
	if !r.draining {
		r.workers.Go(work)
	}
}

// reply answers a request. It ignores errors, because a sink that gets no answer asks again.
func reply(msg *nats.Msg, data []byte) { _ = msg.Respond(data) }

// onHeartbeatRequest answers with a heartbeat. A fresh heartbeat promises the newest
// position of the dataset. For that, a relay must first catch up with its upstream, and
// every source must confirm that it has not been deposed.
func (r *requestServer) onHeartbeatRequest(msg *nats.Msg) {
	request, err := wire.Unmarshal[wire.HeartbeatRequest](msg.Data)
	if err != nil {
		return
	}

	since := oldestValidConfirmation()
	if !request.Fresh || r.config.Upstream == nil && r.acks.requestOwnershipCheck(since) == nil {
		reply(msg, wire.Marshal(r.heartbeat()))
		return
	}

	select {
	case r.heartbeatSlots <- struct{}{}:
	default:
		return // Too many requests are waiting, and the sink will ask again.
	}
	r.startWorker(func() {
		defer func() { <-r.heartbeatSlots }()
		if r.awaitFresh(since) == nil {
			reply(msg, wire.Marshal(r.heartbeat()))
		}
	})
}

func (r *requestServer) awaitFresh(since time.Time) error {
	ctx, cancel := context.WithTimeout(r.ctx, freshHeartbeatTimeout)
	defer cancel()
	if r.config.Upstream != nil {
		if err := r.config.Upstream.Catchup(ctx); err != nil {
			return err
		}
	}
	return r.awaitOwnership(ctx, since)
}

// onHandoverRequest gives the feed up for a node that is being promoted. The store stops
// taking writes, and the answer is a final heartbeat. It goes out once the publisher has
// stopped, so all that the store took has been published or cannot be. A source that
// keeps the feed answers at once, with an ordinary heartbeat.
func (r *requestServer) onHandoverRequest(msg *nats.Msg) {
	if _, err := wire.Unmarshal[wire.HeartbeatRequest](msg.Data); err != nil {
		return
	}
	if !r.mayHandOver() {
		reply(msg, wire.Marshal(r.heartbeat()))
		return
	}

	r.handover.Store(true)
	r.wakeup.Notify()
	r.startWorker(func() {
		<-r.ctx.Done()
		reply(msg, wire.Marshal(r.finalHeartbeat()))
	})
}

func (r *requestServer) mayHandOver() bool {
	r.mu.Lock()
	justPromoted := time.Since(r.promotedAt) < handoverHoldoff
	r.mu.Unlock()

	isMaster := r.config.Leader != nil && r.config.Upstream == nil
	return isMaster && r.config.Lease == nil && !justPromoted
}

func (r *requestServer) onSinkReport(msg *nats.Msg) {
	if report, err := wire.Unmarshal[wire.SinkReport](msg.Data); err == nil {
		r.sinks.record(report, time.Now())
	}
}
