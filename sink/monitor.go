package sink

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file requests and receives the source's heartbeats, and gives them to the
// statusTracker. It runs beside the follower's goroutine, because that one may be
// blocked in the target, and the status must stay true meanwhile.

const (
	// warnInterval spaces the log lines about a problem that lasts.
	warnInterval = time.Minute
	// flowingBytes is how much must arrive between two heartbeat requests for the
	// connection to count as carrying data.
	flowingBytes = busyBytes / 2
)

// replyInbox is where the replies to heartbeat requests arrive. The subject of each reply
// ends in the time of its request, in nanoseconds since origin. So any number of requests
// can be outstanding, and nothing has to be remembered about them.
type replyInbox struct {
	prefix       string
	origin       time.Time
	subscription *nats.Subscription
}

// subjectFor returns the reply subject for a request that is sent at the given time.
func (r *replyInbox) subjectFor(sentAt time.Time) string {
	return r.prefix + strconv.FormatInt(int64(sentAt.Sub(r.origin)), 10)
}

// sentAt is the inverse of subjectFor.
func (r *replyInbox) sentAt(subject string) (time.Time, error) {
	elapsed, err := strconv.ParseInt(strings.TrimPrefix(subject, r.prefix), 10, 64)
	return r.origin.Add(time.Duration(elapsed)), err
}

// monitor requests heartbeats and watches the connection, until ctx ends. It logs a sink
// that falls behind, since no call fails in that case.
func (f *follower) monitor(ctx context.Context) {
	var bytesBefore uint64
	warnedAt := map[string]time.Time{}
	for transport.Sleep(ctx, heartbeatRequestInterval) {
		f.requestHeartbeat()

		now := time.Now()
		bytesNow := f.conn.BytesReceived()
		flowing := bytesNow-bytesBefore > flowingBytes
		bytesBefore = bytesNow

		var warning string
		f.update(func(t *statusTracker) {
			if flowing {
				t.dataFlowedAt = now
			}
			t.updateLagReason(now)
			warning = t.warning(now)
		})

		if warning != "" && now.Sub(warnedAt[warning]) >= warnInterval {
			warnedAt[warning] = now
			status := f.Status()
			f.log.Warn(warning, "state", status.State, "reason", status.Reason, "lag_seconds", int(status.LagSeconds))
		}
	}
}

// subscribeToHeartbeats subscribes to the source's heartbeats and replies, unless that
// has been done for these subjects.
func (f *follower) subscribeToHeartbeats(subjects transport.Subjects) (err error) {
	if f.replies.subscription == nil {
		f.replies.subscription, err = f.conn.NATS.Subscribe(f.replies.prefix+"*", f.onHeartbeatReply)
		if err != nil {
			return err
		}
	}

	if f.heartbeats != nil {
		if f.heartbeats.Subject == subjects.Heartbeat() {
			return nil
		}
		_ = f.heartbeats.Unsubscribe() // This fails only once the connection is closed.
	}
	f.heartbeats, err = f.conn.NATS.Subscribe(subjects.Heartbeat(), f.onHeartbeat)
	if err != nil {
		return err
	}
	f.update(func(*statusTracker) { f.subjects = subjects })
	return nil
}

// requestHeartbeat asks the source for a heartbeat, and does not wait for the reply.
func (f *follower) requestHeartbeat() {
	subjects := f.knownSubjects()
	if subjects == "" {
		return
	}
	// The error is of no use here: a request that is lost shows as a silent source.
	replyTo := f.replies.subjectFor(time.Now())
	_ = f.conn.NATS.PublishRequest(subjects.HeartbeatRequest(), replyTo, wire.Marshal(wire.HeartbeatRequest{}))
}

func (f *follower) onHeartbeatReply(msg *nats.Msg) {
	// An empty reply comes from the broker, and says that no source is subscribed.
	if len(msg.Data) == 0 {
		f.update(func(t *statusTracker) { t.noResponder = true })
		return
	}

	sentAt, err := f.replies.sentAt(msg.Subject)
	if err != nil {
		return
	}
	if heartbeat, err := wire.Unmarshal[wire.Heartbeat](msg.Data); err == nil {
		f.recordHeartbeatReply(heartbeat, sentAt)
	}
}

// recordHeartbeatReply takes the reply to a request that was sent at sentAt.
func (s *Sink) recordHeartbeatReply(heartbeat wire.Heartbeat, sentAt time.Time) {
	connectionID := s.conn.ConnectionID()
	s.update(func(t *statusTracker) {
		if !heartbeat.Refused {
			t.recordReply(sentAt)
		}
		t.recordHeartbeat(heartbeat, connectionID, time.Now())
	})
}

// onHeartbeat takes a heartbeat that the source has sent to all its sinks.
func (f *follower) onHeartbeat(msg *nats.Msg) {
	heartbeat, err := wire.Unmarshal[wire.Heartbeat](msg.Data)
	if err != nil {
		return
	}

	connectionID := f.conn.ConnectionID()
	var replyIsMissing bool
	f.update(func(t *statusTracker) {
		now := time.Now()
		t.recordHeartbeat(heartbeat, connectionID, now)
		replyIsMissing = now.Sub(t.heartbeatMadeAt) > heartbeatRequestInterval
	})

	switch {
	case heartbeat.WantsFrequentReports:
		f.sendReport()
	case replyIsMissing && !heartbeat.Refused:
		// The source is alive, but has not replied. Either it has just begun, or the broker
		// still gives half of the requests to a predecessor that died without unsubscribing.
		// Asking twice makes it more likely that one request gets through.
		f.requestHeartbeat()
		f.requestHeartbeat()
	}
}
