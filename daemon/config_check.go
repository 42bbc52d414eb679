package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
)

// This file refuses a wrong Config before anything is opened or created.

// The limits of the settings. Most lower limits catch a size that was given without its unit.
const (
	minRetention       = 1 << 20
	minSpeed           = 1 << 10
	minWriteBufferSize = 64 << 10
	minLease           = 500 * time.Millisecond
	minTombstoneGrace  = time.Second
	// maxStreamReplicas is JetStream's own limit.
	maxStreamReplicas = 5
)

// check returns the first thing that is wrong, and warns of settings that have no effect.
// The defaults must have been applied.
func (c Config) check() error {
	if err := cmp.Or(c.checkRoleFlags(), c.checkValues(), c.checkAddresses(), c.checkAccess()); err != nil {
		return err
	}
	if c.NATSListen != "" && !c.embedsBroker() {
		c.Logger.Warn("--nats-listen has no effect, because this node writes no feed on a broker of its own: "+
			"to relay from here, add --feed NAME", "address", c.NATSListen)
	}
	return nil
}

func (c Config) checkRoleFlags() error {
	flags := c.roleFlags()
	count := 0
	for _, given := range []bool{flags.ReplicaOf, flags.Mirror, flags.Upstream, flags.Failover} {
		if given {
			count++
		}
	}
	if count > 1 {
		return errors.New("give only one of --replica-of, --mirror, --upstream and --failover")
	}
	return nil
}

func (c Config) checkValues() error {
	tooSlow := func(speed int64) bool { return speed != 0 && speed < minSpeed }
	switch {
	case c.Ack != AckLocal && c.Ack != AckFsync && c.Ack != AckStream:
		return fmt.Errorf("--ack is local, fsync or stream, not %q", c.Ack)
	case c.Retention < minRetention:
		return errors.New("--retention must be at least 1MiB: give it with a unit, as in 1GiB")
	case tooSlow(c.SyncSpeed) || tooSlow(c.CompactionSpeed):
		return errors.New("--sync-speed and --compaction-speed are bytes a second, and at least 1KiB: " +
			"give a unit, as in 50MiB")
	case c.NATS != "" && (c.NATSListen != "" || c.NATSConfig != ""):
		return errors.New("--nats uses an existing broker, and --nats-listen and --nats-config set up an embedded one: " +
			"give one or the other")
	case c.Failover && c.embedsBroker() && c.NATSConfig == "":
		return errors.New("--failover needs a broker that outlives this node: give --nats, or a cluster in --nats-config")
	case c.StreamReplicas < 0 || c.StreamReplicas > maxStreamReplicas:
		return errors.New("--stream-replicas is 1 to 5")
	case c.VerifyEvery < 0:
		return errors.New("--verify-every must be above 0")
	case c.Lease < minLease:
		return errors.New("--lease must be at least 500ms")
	case c.AckTimeout < 0 || c.TombstoneGrace < minTombstoneGrace || c.MaxClockSkew < 0:
		return errors.New("--ack-timeout and --max-clock-skew must be above 0, and --tombstone-grace at least 1s")
	case c.WriteBufferSize != 0 && c.WriteBufferSize < minWriteBufferSize:
		return errors.New("--write-buffer-size must be at least 64KiB: give it with a unit, as in 16MiB")
	}
	return nil
}

// checkAddresses parses the upstream and the feeds.
func (c Config) checkAddresses() error {
	if c.Upstream != "" {
		if _, err := sidecar.ParseUpstream(c.Upstream); err != nil {
			return err
		}
	}

	brokerURL := c.NATS
	if c.embedsBroker() {
		brokerURL = "nats://embedded" // The real URL is not known before the broker has started.
	}
	_, err := c.resolveFeeds(brokerURL)
	return err
}

// checkAccess refuses a port that anyone on the network could use.
func (c Config) checkAccess() error {
	exposed := func(address string) bool {
		host, _, err := net.SplitHostPort(address)
		return err == nil && !c.Insecure && broker.Exposed(host)
	}
	hasCert := c.TLSCert != ""
	hasKey := c.TLSKey != ""
	authenticatesClients := len(c.Passwords) > 0 || c.TLSCA != ""

	switch {
	case hasCert != hasKey || c.TLSCA != "" && !hasCert:
		return errors.New("TLS needs both --tls-cert and --tls-key")
	case !authenticatesClients && exposed(c.Listen):
		return fmt.Errorf("--listen %s would let other machines in without a password: "+
			"give --auth-file or --auth, or accept that with --insecure", c.Listen)
	case c.HTTPPassword == "" && exposed(c.HTTP):
		return fmt.Errorf("--http %s would show the status to other machines without a password: "+
			"give --http-auth-file or --http-auth, or accept that with --insecure", c.HTTP)
	}
	return nil
}
