package daemon

import (
	"log/slog"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// feedConfigs makes the settings that all sources of a node share, and those that all its
// sinks share. Each role then adds its own.
type feedConfigs struct {
	store     *engine.Engine
	feeds     *feeds
	address   clientAddress
	followers *followers
	inheritor *linkInheritor

	retention int64
	replicas  int
	copySpeed int64
	log       *slog.Logger
}

// forSource returns the settings for publishing the store to the feed at url.
func (c *feedConfigs) forSource(url string) source.Config {
	return source.Config{
		Feed:      url,
		NATS:      c.feeds.natsOptions(url),
		Log:       outbox{store: c.store},
		Address:   c.address.advertised(),
		Retention: c.retention,
		Replicas:  c.replicas,
		CopySpeed: c.copySpeed,
		Peers:     c.inheritor.describeLinks,
		Logger:    c.log,
	}
}

// forSink returns the settings for following the feed at url into target.
func (c *feedConfigs) forSink(url, kind string, target sink.Target) sink.Config {
	address := c.address.advertised()
	return sink.Config{
		Feed:       url,
		NATS:       c.feeds.natsOptions(url),
		Target:     target,
		Name:       address,
		Kind:       kind,
		ID:         c.store.State().Node.String() + "@" + address,
		Level:      binlog.MaxLevel(),
		CheckLevel: c.followers.checkLevelDownstream,
		Logger:     c.log,
	}
}
