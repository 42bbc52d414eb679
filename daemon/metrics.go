package daemon

import (
	"cmp"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ssdbjet/ssdbjet/internal/base/diskspace"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/stats"
	"github.com/ssdbjet/ssdbjet/internal/frontend/server"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// metricsCollector gives Prometheus the node's metrics. It reads the node's status and
// counters at each scrape, so metrics add nothing to the cost of a command.
type metricsCollector struct {
	status *statusReporter
	server *server.Server
	store  *engine.Engine
	// dir is the data folder.
	dir string
}

// handler serves GET /metrics.
func (c metricsCollector) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	// Two sinks may claim the same id, which Prometheus treats as an error. That must not hide
	// all the other metrics.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// Describe lists no metrics in advance, because they depend on the node's role.
func (metricsCollector) Describe(chan<- *prometheus.Desc) {}

func (c metricsCollector) Collect(out chan<- prometheus.Metric) {
	w := metricWriter{out: out}
	writeStatusMetrics(w, c.status.current())
	writeClientMetrics(w, c.server.Stats())
	writeStoreMetrics(w, c.store, c.dir)
}

func writeStatusMetrics(w metricWriter, s Status) {
	w.with("version", s.Version, "role", string(s.Role), "node", s.Node.String(), "dataset", s.Dataset.String()).
		put("info", "The node's version, role and ids.", 1)
	w.flag("healthy", "Whether a master takes writes, or another node is in SYNC.", s.Healthy)
	w.put("position_seq", "The seq of the store's position.", float64(s.Position.Seq))
	w.put("outbox_oldest_seq", "The seq at which the outbox begins.", float64(s.Outbox.Oldest.Seq))
	w.put("outbox_bytes", "The size of the outbox.", float64(s.Outbox.Bytes))
	w.put("retention_bytes", "The limit of the outbox, and of the stream.", float64(s.Outbox.Retention))

	if verdict := s.Verify; verdict != nil {
		w.put("verify_differences", "Differences that the last verification left.", float64(verdict.Left))
		w.flag("verify_failed", "Whether the last verification could not finish.", verdict.Error != "")
		w.put("verify_timestamp_seconds", "When the last verification ended.", float64(verdict.Finished.Unix()))
	}

	for _, published := range s.Publishing {
		w := w.with("feed", published.Feed)
		w.flag("feed_publishing", "Whether the feed takes this node's commits.", published.State == source.Publishing)
		w.put("feed_unpublished_changes", "Changes that the stream has yet to acknowledge.",
			float64(published.Unpublished))
		w.put("feed_headroom_ratio", "The share of the retention that is left before unpublished changes are trimmed.",
			s.headroom(published.Unpublished))
	}

	for _, followed := range s.Following {
		w := w.with("feed", followed.Feed, "kind", followed.Kind)
		writeReplicationMetrics(w, "link", replicationState{
			state:        followed.State,
			lagChanges:   followed.LagChanges,
			lagSeconds:   followed.LagSeconds,
			gaps:         followed.OutOfSyncCount,
			copyProgress: followed.Copy.Progress,
		})
		w.put("link_conflicts_total", "A mirror's writes that met a concurrent one here.", float64(followed.Conflicts))
	}

	for _, follower := range s.Sinks {
		w := w.with("sink", cmp.Or(follower.Name, follower.ID), "id", follower.ID, "kind", follower.Kind)
		writeReplicationMetrics(w, "sink", replicationState{
			state:        sink.State(follower.State),
			lagChanges:   follower.LagChanges,
			lagSeconds:   follower.LagSeconds,
			gaps:         follower.OutOfSyncCount,
			copyProgress: follower.CopyProgress,
		})
		w.put("sink_headroom_ratio", "The share of the retention that is left before the sink meets a gap.",
			s.headroom(follower.LagChanges))
	}
}

// headroom estimates the share of the retention that is left for a reader that is so many
// changes behind. It assumes that those changes have the mean size of all in the outbox.
func (s Status) headroom(behind uint64) float64 {
	held := max(1, float64(s.Position.Seq)-float64(s.Outbox.Oldest.Seq))
	bytesBehind := float64(behind) / held * float64(s.Outbox.Bytes)
	return max(0, 1-bytesBehind/float64(s.Outbox.Retention))
}

// replicationState is what both ends of a replication know of it.
type replicationState struct {
	state        sink.State
	lagChanges   uint64
	lagSeconds   float64
	gaps         uint64
	copyProgress float64
}

// writeReplicationMetrics writes the metrics that an upstream and a sink have in common.
// Their names begin with prefix.
func writeReplicationMetrics(w metricWriter, prefix string, r replicationState) {
	for _, each := range []sink.State{sink.Init, sink.Copy, sink.Sync, sink.OutOfSync, sink.Disconnected} {
		w.with("state", string(each)).flag(prefix+"_state", "1 for the present state.", each == r.state)
	}
	w.put(prefix+"_lag_changes", "How many changes it is behind.", float64(r.lagChanges))
	w.put(prefix+"_lag_seconds", "For how long it has been behind.", r.lagSeconds)
	w.put(prefix+"_gaps_total", "Gaps that made it copy again.", float64(r.gaps))
	w.put(prefix+"_copy_progress_ratio", "An estimate of how far its COPY is.", r.copyProgress)
}

func writeClientMetrics(w metricWriter, s stats.Snapshot) {
	w.put("connections", "Open client connections.", float64(s.Connections))
	w.put("connections_accepted_total", "Client connections served.", float64(s.Accepted))
	w.put("connections_refused_total", "Client connections turned away.", float64(s.Refused))
	w.put("slow_commands_total", "Commands that reached the slow log.", float64(s.Slow))
	w.put("client_memory_bytes", "Memory that clients hold of --client-memory, with a large write's copies.",
		float64(s.Memory.Used))
	w.put("client_memory_limit_bytes", "The value of --client-memory.", float64(s.Memory.Limit))
	w.put("client_memory_waiting", "Clients that wait for memory.", float64(s.Memory.Waiting))
	w.put("client_memory_waits_total", "Times that a client had to wait for memory.", float64(s.Memory.Waits))
	w.put("client_memory_refusals_total", "Requests refused, and idle clients dropped, for lack of memory.",
		float64(s.Memory.Refusals))

	for _, c := range s.Commands {
		access := "read"
		if c.Write {
			access = "write"
		}
		w := w.with("command", c.Name, "access", access)

		// A bucket of Prometheus also counts the calls in all the buckets below it.
		buckets := map[float64]uint64{}
		cumulative := uint64(0)
		for i, bound := range stats.LatencyBounds {
			cumulative += c.Buckets[i]
			buckets[bound.Seconds()] = cumulative
		}
		desc := w.desc("command_duration_seconds", "The time from a command to its reply.")
		w.out <- prometheus.MustNewConstHistogram(desc, c.Calls, c.Time.Seconds(), buckets)
		w.put("command_errors_total", "Commands answered with an error.", float64(c.Errors))
	}
}

func writeStoreMetrics(w metricWriter, store *engine.Engine, dir string) {
	w.flag("store_writable", "Whether the disk takes the store's writes.", store.WriteError() == nil)
	w.flag("store_damaged", "Whether a read or a compaction has met damage in the store.", store.Damage() != nil)
	if free, ok := diskspace.Free(dir); ok {
		w.put("disk_free_bytes", "Free space under the data folder.", float64(free))
	}

	s, err := store.Stats()
	if err != nil {
		return // The store is closing.
	}
	w.put("leveldb_write_stalls_total", "Writes that compaction held up, or that took over a second.",
		float64(s.WriteDelayCount))
	w.put("leveldb_write_stall_seconds_total", "The time that they took, with that of one that still waits.",
		s.WriteDelayDuration.Seconds())
	w.flag("leveldb_write_paused", "Whether writes wait for compaction now.", s.WritePaused)
	w.put("leveldb_table_bytes", "The size of all tables.", float64(s.LevelSizes.Sum()))
	w.put("leveldb_cache_bytes", "The block cache in use.", float64(s.BlockCacheSize))
	w.put("leveldb_read_bytes_total", "Bytes read from files.", float64(s.IORead))
	w.put("leveldb_written_bytes_total", "Bytes written to files.", float64(s.IOWrite))
}
