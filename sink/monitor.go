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

// warnInterval spaces the log lines about a trouble that lasts.
const warnInterval = time.Minute

// answers is where the source's answers arrive. The subject of each ends in the
// time of its question, so any number of questions can be on their way.
type answers struct {
	inbox        string
	origin       time.Time
	subscription *nats.Subscription
}

// monitor gathers the evidence that SYNC needs. It runs beside the follower's own
// goroutine, which may be stuck in the target.
func (f *follower) monitor(ctx context.Context) {
	var received uint64
	warned := map[string]time.Time{}
	for transport.Sleep(ctx, heartbeatRequestInterval) {
		f.ask()
		now := time.Now()
		before := received
		received = f.conn.BytesReceived()
		var trouble string
		f.update(func(g *statusTracker) {
			if received-before > busyBytes/2 {
				g.dataFlowedAt = now
			}
			g.updateLagReason(now)
			trouble = g.warning(now)
		})
		if trouble != "" && now.Sub(warned[trouble]) >= warnInterval {
			warned[trouble] = now
			status := f.Status()
			f.log.Warn(trouble, "state", status.State, "reason", status.Reason, "lag_seconds", int(status.LagSeconds))
		}
	}
}

// warning returns what is worth a log line, although no call has failed.
func (g *statusTracker) warning(now time.Time) string {
	switch {
	case g.state == Copy:
		return ""
	case g.congested(now) && g.lagTime(now) >= silentAfter:
		return reasonSlowNetwork
	case g.lagReason == reasonStalled && g.stuck(now):
		return "this copy is behind, and makes no progress"
	}
	return ""
}

// ask sends the source a question, and does not wait for the answer.
func (f *follower) ask() {
	f.mu.Lock()
	subjects := f.subjects
	f.mu.Unlock()
	if subjects == "" {
		return
	}
	replyTo := f.answers.inbox + strconv.FormatInt(int64(time.Since(f.answers.origin)), 10)
	// A question that is lost shows as a source that is silent.
	_ = f.conn.NATS.PublishRequest(subjects.HeartbeatRequest(), replyTo, wire.Marshal(wire.HeartbeatRequest{}))
}

func (f *follower) onAnswer(msg *nats.Msg) {
	// An empty answer is the broker's word that nobody took the question.
	if len(msg.Data) == 0 {
		f.update(func(g *statusTracker) { g.noResponder = true })
		return
	}
	elapsed, err := strconv.ParseInt(strings.TrimPrefix(msg.Subject, f.answers.inbox), 10, 64)
	if err != nil {
		return
	}
	if beat, err := wire.Unmarshal[wire.Heartbeat](msg.Data); err == nil {
		f.hearAnswer(beat, f.answers.origin.Add(time.Duration(elapsed)))
	}
}

// hearAnswer takes the answer to a question that was sent at asked.
func (s *Sink) hearAnswer(beat wire.Heartbeat, asked time.Time) {
	link := s.conn.ConnectionID()
	s.update(func(g *statusTracker) {
		if !beat.Refused {
			g.recordReply(asked)
		}
		g.recordHeartbeat(beat, link, time.Now())
	})
}

func (f *follower) onBeat(msg *nats.Msg) {
	beat, err := wire.Unmarshal[wire.Heartbeat](msg.Data)
	if err != nil {
		return
	}
	link := f.conn.ConnectionID()
	var unanswered bool
	f.update(func(g *statusTracker) {
		now := time.Now()
		g.recordHeartbeat(beat, link, now)
		unanswered = now.Sub(g.heartbeatMadeAt) > heartbeatRequestInterval
	})
	switch {
	case beat.WantsFrequentReports:
		f.report(false)
	case unanswered && !beat.Refused:
		// The source has just begun, or the broker still gives half of the questions
		// to a predecessor that has died without a word.
		f.ask()
		f.ask()
	}
}

// setApplying notes when the Apply that is under way began, or that none is.
func (s *Sink) setApplying(began time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tracker.applyBeganAt = began
}
