# Prometheus alert rules for ssdbjet. Add your own rule on `up` for its job.
groups:
  - name: ssdbjet
    rules:
      - alert: SsdbjetUnhealthy
        expr: ssdbjet_healthy == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The node takes no writes, or is not in SYNC. `ssdbjet status` says why."
      - alert: SsdbjetStoreFailing
        expr: ssdbjet_store_writable == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The disk refuses writes. `ssdbjet status` says why; once that is repaired, the node recovers by itself."
      - alert: SsdbjetStoreDamaged
        expr: ssdbjet_store_damaged == 1
        labels: {severity: critical}
        annotations:
          summary: "The store is damaged. Promote a replica if this is the master, and rebuild this node in an empty folder."
      - alert: SsdbjetDiskLow
        expr: ssdbjet_disk_free_bytes < 1e9 or predict_linear(ssdbjet_disk_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The data folder has under 1 GB free, or fills up within four hours."
      - alert: SsdbjetNotPublishing
        expr: ssdbjet_feed_publishing == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Commits do not reach {{ $labels.feed }}. Check the broker and its disk."
      - alert: SsdbjetOutboxNearlyOverrun
        expr: ssdbjet_feed_headroom_ratio < 0.25
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Unpublished changes will soon be trimmed, and every sink will then copy again."
      - alert: SsdbjetLinkDown
        expr: ssdbjet_link_state{state=~"OUT_OF_SYNC|DISCONNECTED"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The link to {{ $labels.feed }} is {{ $labels.state }}. `ssdbjet status` says why."
      - alert: SsdbjetSinkDown
        expr: ssdbjet_sink_state{state=~"OUT_OF_SYNC|DISCONNECTED"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} is {{ $labels.state }}."
      - alert: SsdbjetLagging
        expr: ssdbjet_link_lag_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The node is more than 30 s behind {{ $labels.feed }}."
      - alert: SsdbjetSinkNearlyOverrun
        expr: ssdbjet_sink_headroom_ratio < 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} is about to fall out of the retention. Speed it up, or raise --retention."
      - alert: SsdbjetRepeatedGaps
        expr: increase(ssdbjet_link_gaps_total[1h]) > 2
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: "The link to {{ $labels.feed }} keeps copying again. Raise --retention on its source."
      - alert: SsdbjetMirrorConflicts
        expr: rate(ssdbjet_link_conflicts_total[10m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Masters keep writing the same rows at once, and one of each two writes loses."
      - alert: SsdbjetWritesStalled
        expr: rate(ssdbjet_leveldb_write_stall_seconds_total[5m]) > 0.1 or ssdbjet_leveldb_write_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Writes are held up: the disk hangs, or is too slow for the load."
      - alert: SsdbjetDataDiffers
        expr: ssdbjet_verify_differences > 0
        labels: {severity: critical}
        annotations:
          summary: "The node differs from its source. If `ssdbjet verify --local` passes on the source, run `ssdbjet verify --repair` here."
