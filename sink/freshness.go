package sink

import "time"

const (
	// heartbeatRequestInterval is how often a sink asks its source for a heartbeat.
	heartbeatRequestInterval = 500 * time.Millisecond
	// silentAfter is the age from which the latest heartbeat is too old for SYNC.
	silentAfter = 4 * time.Second
)

// freshness is what a sink knows about the age of its source's heartbeats.
//
// A heartbeat's arrival proves nothing, since it may have waited behind data for any
// length of time. But the reply to a request was made after the request was sent, and so
// was every heartbeat that arrives after that reply. This dates heartbeats by the sink's
// own clock alone.
type freshness struct {
	// requestSentAt is when the latest request that has got its reply was sent.
	requestSentAt time.Time
	// noResponder says that, according to the broker, no source takes requests.
	noResponder bool
}

// recordReply records the reply to a request that was sent at sentAt.
func (f *freshness) recordReply(sentAt time.Time) {
	f.noResponder = false
	if sentAt.After(f.requestSentAt) {
		f.requestSentAt = sentAt
	}
}

// latestHeartbeatTime returns the latest time at which a heartbeat that has arrived by
// now can have been made. A later one would have arrived after the next request's reply.
// It returns the zero time if no request has had a reply.
func (f *freshness) latestHeartbeatTime(now time.Time) time.Time {
	if f.requestSentAt.IsZero() {
		return time.Time{}
	}
	if nextRequest := f.requestSentAt.Add(heartbeatRequestInterval); nextRequest.Before(now) {
		return nextRequest
	}
	return now
}

// replyOverdue reports whether a request has gone without a reply for a whole interval,
// although a source is there to take it.
func (f *freshness) replyOverdue(now time.Time) bool {
	if f.noResponder || f.requestSentAt.IsZero() {
		return false
	}
	return now.Sub(f.latestHeartbeatTime(now)) > heartbeatRequestInterval
}
