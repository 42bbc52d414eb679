package daemon

import (
	"cmp"
	"maps"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ssdbjet/ssdbjet/internal/base/diskspace"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// metricsHandler reads the node at each scrape, so metrics cost commands nothing.
func (n *Node) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{n}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Two sinks may claim one id; that must not hide every other metric.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

type collector struct{ node *Node }

// Describe names nothing: which metrics there are depends on the role.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	m := samples{out: out}
	s := c.node.Status()
	m.status(s)
	m.clients(c.node.server.Stats())
	m.store(c.node)
}

// samples sends metrics that share their labels.
type samples struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (m samples) with(pairs ...string) samples {
	labels := prometheus.Labels{}
	maps.Copy(labels, m.labels)
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = strings.ToValidUTF8(pairs[i+1], "\uFFFD")
	}
	return samples{m.out, labels}
}

func (m samples) desc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("ssdbjet_"+name, help, nil, m.labels)
}

// put sends a gauge, or a counter if the name says so.
func (m samples) put(name, help string, value float64) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	m.out <- prometheus.MustNewConstMetric(m.desc(name, help), kind, value)
}

func (m samples) flag(name, help string, set bool) {
	m.put(name, help, map[bool]float64{true: 1}[set])
}

func (m samples) status(s Status) {
	m.with("version", s.Version, "role", string(s.Role), "node", s.Node.String(), "dataset", s.Dataset.String()).put("info", "The node's version, role and ids.", 1)
	m.flag("healthy", "Whether a master takes writes, or another node is in SYNC.", s.Healthy)
	m.put("position_seq", "The seq of the store's position.", float64(s.Position.Seq))
	m.put("outbox_oldest_seq", "The seq at which the outbox begins.", float64(s.Outbox.Oldest.Seq))
	m.put("outbox_bytes", "The size of the outbox.", float64(s.Outbox.Bytes))
	m.put("retention_bytes", "The limit of the outbox, and of the stream.", float64(s.Outbox.Retention))
	if v := s.Verify; v != nil {
		m.put("verify_differences", "Differences that the last verification left.", float64(v.Left))
		m.flag("verify_failed", "Whether the last verification could not finish.", v.Error != "")
		m.put("verify_timestamp_seconds", "When the last verification ended.", float64(v.Finished.Unix()))
	}
	for _, p := range s.Publishing {
		m := m.with("feed", p.Feed)
		m.flag("feed_publishing", "Whether the feed takes this node's commits.", p.State == source.Publishing)
		m.put("feed_unpublished_changes", "Changes that the stream has yet to acknowledge.", float64(p.Unpublished))
		m.put("feed_headroom_ratio", "The share of the retention that is left before unpublished changes are trimmed.", s.headroom(p.Unpublished))
	}
	for _, l := range s.Following {
		m := m.with("feed", l.Feed, "kind", l.Kind)
		m.link("link", l.State, l.LagChanges, l.LagSeconds, l.OutOfSyncCount, l.Copy.Progress)
		m.put("link_conflicts_total", "A mirror's writes that met a concurrent one here.", float64(l.Conflicts))
	}
	for _, k := range s.Sinks {
		m := m.with("sink", cmp.Or(k.Name, k.ID), "id", k.ID, "kind", k.Kind)
		m.link("sink", sink.State(k.State), k.LagChanges, k.LagSeconds, k.OutOfSyncCount, k.CopyProgress)
		m.put("sink_headroom_ratio", "The share of the retention that is left before the sink meets a gap.", s.headroom(k.LagChanges))
	}
}

// headroom estimates the share of the retention that a reader so many changes
// behind has not used up, taking those to be of the outbox's mean size.
func (s Status) headroom(behind uint64) float64 {
	held := max(1, float64(s.Position.Seq)-float64(s.Outbox.Oldest.Seq))
	return max(0, 1-float64(behind)/held*float64(s.Outbox.Bytes)/float64(s.Outbox.Retention))
}

func (m samples) link(side string, state sink.State, changes uint64, seconds float64, gaps uint64, progress float64) {
	for _, each := range []sink.State{sink.Init, sink.Copy, sink.Sync, sink.OutOfSync, sink.Disconnected} {
		m.with("state", string(each)).flag(side+"_state", "1 for the present state.", each == state)
	}
	m.put(side+"_lag_changes", "How many changes it is behind.", float64(changes))
	m.put(side+"_lag_seconds", "For how long it has been behind.", seconds)
	m.put(side+"_gaps_total", "Gaps that made it copy again.", float64(gaps))
	m.put(side+"_copy_progress_ratio", "An estimate of how far its COPY is.", progress)
}

func (m samples) clients(s command.Stats) {
	m.put("connections", "Open client connections.", float64(s.Connections))
	m.put("connections_accepted_total", "Client connections served.", float64(s.Accepted))
	m.put("connections_refused_total", "Client connections turned away.", float64(s.Refused))
	m.put("slow_commands_total", "Commands that reached the slow log.", float64(s.Slow))
	m.put("client_memory_bytes", "Memory that clients hold of --client-memory, with a large write's copies.", float64(s.Memory.Used))
	m.put("client_memory_limit_bytes", "The value of --client-memory.", float64(s.Memory.Limit))
	m.put("client_memory_waiting", "Clients that wait for memory.", float64(s.Memory.Waiting))
	m.put("client_memory_waits_total", "Times that a client had to wait for memory.", float64(s.Memory.Waits))
	m.put("client_memory_refusals_total", "Requests refused, and idle clients dropped, for lack of memory.", float64(s.Memory.Refusals))
	for _, c := range s.Commands {
		m := m.with("command", c.Name, "access", map[bool]string{false: "read", true: "write"}[c.Write])
		buckets := map[float64]uint64{}
		upTo := uint64(0)
		for i, bound := range command.LatencyBounds {
			upTo += c.Buckets[i]
			buckets[bound.Seconds()] = upTo
		}
		m.out <- prometheus.MustNewConstHistogram(m.desc("command_duration_seconds", "The time from a command to its reply."), c.Calls, c.Time.Seconds(), buckets)
		m.put("command_errors_total", "Commands answered with an error.", float64(c.Errors))
	}
}

func (m samples) store(n *Node) {
	m.flag("store_writable", "Whether the disk takes the store's writes.", n.store.WriteError() == nil)
	m.flag("store_damaged", "Whether a read or a compaction has met damage in the store.", n.store.Damage() != nil)
	if free, ok := diskspace.Free(n.config.Dir); ok {
		m.put("disk_free_bytes", "Free space under the data folder.", float64(free))
	}
	s, err := n.store.Stats()
	if err != nil {
		return // the store is closing
	}
	m.put("leveldb_write_stalls_total", "Writes that compaction held up, or that took over a second.", float64(s.WriteDelayCount))
	m.put("leveldb_write_stall_seconds_total", "The time that they took, with that of one that still waits.", s.WriteDelayDuration.Seconds())
	m.flag("leveldb_write_paused", "Whether writes wait for compaction now.", s.WritePaused)
	m.put("leveldb_table_bytes", "The size of all tables.", float64(s.LevelSizes.Sum()))
	m.put("leveldb_cache_bytes", "The block cache in use.", float64(s.BlockCacheSize))
	m.put("leveldb_read_bytes_total", "Bytes read from files.", float64(s.IORead))
	m.put("leveldb_written_bytes_total", "Bytes written to files.", float64(s.IOWrite))
}
