package servercmd

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/datacmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file has SSDB's "info". Monitoring tools parse its text, so the layout must
// match SSDB's exactly, including the spaces.

const (
	binlogsFormat = "    capacity : %d\n" +
		"    min_seq  : %d\n" +
		"    max_seq  : %d"
	sinkFormat = "client %s\n" +
		"    type     : %s\n" +
		"    status   : %s\n" +
		"    last_seq : %d"
	upstreamFormat = "slaveof %s\n" +
		"    id         : %s\n" +
		"    type       : %s\n" +
		"    status     : %s\n" +
		"    last_seq   : %d\n" +
		"    copy_count : %d\n" +
		"    sync_count : %d"
)

// ssdbInfo answers with "ssdb-server", followed by pairs of a name and a text.
// Without an argument it includes the sections "range" and "leveldb".
func ssdbInfo(c *Client, args [][]byte) error {
	server := c.server
	info := server.node.Info()
	counters := server.stats()
	size, err := server.diskSize()
	if err != nil {
		return err
	}

	items := []string{
		"ssdb-server",
		"version", info.Version,
		"links", strconv.FormatInt(counters.Connections, 10),
		"total_calls", strconv.FormatUint(counters.Calls(), 10),
		"dbsize", strconv.FormatInt(size, 10),
		"binlogs", fmt.Sprintf(binlogsFormat, info.Capacity, info.MinSeq, info.MaxSeq),
	}
	items = append(items, ssdbReplicationItems(info)...)
	items = append(items, "serv_key_range", describeServedRange(server.keyRange.Load()))

	if len(args) == 0 || spec.IsWord(args[0], "range") {
		ranges, err := server.describeStoredRanges()
		if err != nil {
			return err
		}
		items = append(items, "data_key_range", ranges)
	}
	if len(args) == 0 || spec.IsWord(args[0], "leveldb") {
		levels, err := server.store.Stats()
		if err != nil {
			return err
		}
		items = append(items, "leveldb.stats", describeLevels(levels))
	}
	if len(args) > 0 && spec.IsWord(args[0], "cmd") {
		for _, command := range counters.Commands {
			text := fmt.Sprintf("calls: %d\ttime_wait: 0\ttime_proc: %d", command.Calls, command.Time.Milliseconds())
			items = append(items, "cmd."+command.Name, text)
		}
	}

	reply.Strings(c.reply, items...)
	return nil
}

// ssdbReplicationItems returns a pair of "replication" and a text for each sink and
// each upstream.
func ssdbReplicationItems(info NodeInfo) []string {
	var items []string
	for _, sink := range info.Sinks {
		text := fmt.Sprintf(sinkFormat, cmp.Or(sink.Addr, sink.ID), ssdbReplicationType(sink), sink.State, sink.LastSeq)
		items = append(items, "replication", text)
	}
	for _, upstream := range info.Following {
		text := fmt.Sprintf(upstreamFormat,
			cmp.Or(upstream.Addr, upstream.ID), upstream.ID, ssdbReplicationType(upstream), upstream.State,
			upstream.LastSeq, upstream.CopyCount, upstream.SyncCount)
		items = append(items, "replication", text)
	}
	return items
}

func ssdbReplicationType(status ReplicationStatus) string {
	if status.Mirror {
		return "mirror"
	}
	return "sync"
}

// describeServedRange shows the node's key range, which restricts only plain keys.
func describeServedRange(served *keyRange) string {
	return describeRanges(func(t binlog.Type) (first, last string) {
		if rowtype.Of(t).IsContainer() {
			return "", ""
		}
		return string(served.start), string(served.end)
	})
}

// describeStoredRanges shows the first and the last name of each type.
func (s *Server) describeStoredRanges() (text string, err error) {
	err = s.store.Read(func(view *engine.View) error {
		text = describeRanges(func(t binlog.Type) (first, last string) {
			return firstName(view, t, engine.Range{}), firstName(view, t, engine.Range{Reverse: true})
		})
		return nil
	})
	return text, err
}

// firstName returns the first name of the type t that a scan of r finds, or "".
func firstName(view *engine.View, t binlog.Type, r engine.Range) string {
	var first string
	datacmd.ScanNames(view, t, r, func(name []byte) bool {
		first = string(name)
		return false
	})
	return first
}

// describeRanges returns one line for each type that SSDB has, with the two names
// that rangeOf gives for it.
func describeRanges(rangeOf func(binlog.Type) (first, last string)) string {
	var lines []string
	for _, t := range rowtype.All[binlog.Type]() {
		info := rowtype.Of(t)
		if !info.InSSDB {
			continue
		}

		// SSDB's labels are "kv", "hash", "zset" and "list".
		label := info.Name
		if info.IsContainer() {
			label = info.RedisName
		}
		first, last := rangeOf(t)
		lines = append(lines, fmt.Sprintf("    %-4s: %q - %q", label, first, last))
	}
	return strings.Join(lines, "\n")
}

// describeLevels prints the table of C++ LevelDB, which differs from goleveldb's.
// The export of ssdb-cli depends on it: from the fourth line on, it parses the third
// column as whole numbers and adds them up.
func describeLevels(levels leveldb.Stats) string {
	const megabyte = 1 << 20
	var text strings.Builder
	fmt.Fprintf(&text, "%42s\n", "Compactions")
	fmt.Fprintln(&text, "Level  Files Size(MB) Time(sec) Read(MB) Write(MB)")
	fmt.Fprintln(&text, strings.Repeat("-", 50))

	for level, files := range levels.LevelTablesCounts {
		compactionTime := levels.LevelDurations[level]
		if files == 0 && compactionTime == 0 {
			continue
		}
		fmt.Fprintf(&text, "%3d %8d %8.0f %9.0f %8.0f %9.0f\n",
			level,
			files,
			float64(levels.LevelSizes[level])/megabyte,
			compactionTime.Seconds(),
			float64(levels.LevelRead[level])/megabyte,
			float64(levels.LevelWrite[level])/megabyte)
	}
	return text.String()
}
