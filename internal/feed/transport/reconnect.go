package transport

import (
	"errors"
	"time"
)

// roamAfter is how long JetStream may fail through one server of a cluster.
const roamAfter = 5 * time.Second

// Reconnector moves a connection off a NATS server that is cut off from its cluster.
// Such a server answers pings, so nothing else would. The zero value is ready.
type Reconnector struct{ failingSince time.Time }

// Observe takes the outcome of a request to JetStream over c.
func (r *Reconnector) Observe(c *Conn, err error) {
	switch {
	case err == nil, errors.Is(err, ErrNoStream), c.NATS.ConnectedClusterName() == "":
		r.failingSince = time.Time{}
	case r.failingSince.IsZero():
		r.failingSince = time.Now()
	case time.Since(r.failingSince) > roamAfter && len(c.NATS.Servers()) > 1 && c.NATS.Opts.InProcessServer == nil:
		r.failingSince = time.Time{}
		_ = c.NATS.ForceReconnect() // fails only once the connection is closed
	}
}
