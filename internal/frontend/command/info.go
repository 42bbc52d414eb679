package command

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

func (i Info) leads() bool { return i.Role == "master" }

func (l Link) kind() string {
	if l.Mirror {
		return "mirror"
	}
	return "sync"
}

// hostPort splits an address that may be empty.
func hostPort(addr string) (host, port string) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return "?", "0"
	}
	return host, port
}

// ssdbInfo answers in SSDB's layout, down to the spaces, which monitoring parses.
func ssdbInfo(s *Session, args [][]byte) error {
	info := s.exec.node.Info()
	stats := s.exec.Stats()
	size, err := s.diskSize()
	if err != nil {
		return err
	}
	out := []string{
		"ssdb-server", "version", info.Version, "links", strconv.FormatInt(stats.Connections, 10),
		"total_calls", strconv.FormatUint(stats.Calls(), 10), "dbsize", strconv.FormatInt(size, 10),
		"binlogs", fmt.Sprintf("    capacity : %d\n    min_seq  : %d\n    max_seq  : %d", info.Capacity, info.MinSeq, info.MaxSeq),
	}
	for _, l := range info.Sinks {
		out = append(out, "replication", fmt.Sprintf("client %s\n    type     : %s\n    status   : %s\n    last_seq : %d",
			cmp.Or(l.Addr, l.ID), l.kind(), l.State, l.LastSeq))
	}
	for _, l := range info.Following {
		out = append(out, "replication", fmt.Sprintf(
			"slaveof %s\n    id         : %s\n    type       : %s\n    status     : %s\n    last_seq   : %d\n    copy_count : %d\n    sync_count : %d",
			cmp.Or(l.Addr, l.ID), l.ID, l.kind(), l.State, l.LastSeq, l.CopyCount, l.SyncCount))
	}
	served := s.exec.keyRange.Load()
	out = append(out, "serv_key_range", describeRanges([len(namespaces)][2]string{{string(served.start), string(served.end)}}))

	if len(args) == 0 || is(args[0], "range") {
		var ends [len(namespaces)][2]string
		err := s.exec.store.Read(func(v *engine.View) error {
			s.v = v
			defer func() { s.v = nil }()
			for i, t := range namespaces {
				for side, reverse := range []bool{forward, backward} {
					s.scanNames(t, engine.Range{Reverse: reverse}, func(name []byte) bool {
						ends[i][side] = string(name)
						return false
					})
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		out = append(out, "data_key_range", describeRanges(ends))
	}
	if len(args) == 0 || is(args[0], "leveldb") {
		levels, err := s.exec.store.Stats()
		if err != nil {
			return err
		}
		out = append(out, "leveldb.stats", describeLevels(levels))
	}
	if len(args) > 0 && is(args[0], "cmd") {
		for _, c := range stats.Commands {
			out = append(out, "cmd."+c.Name, fmt.Sprintf("calls: %d\ttime_wait: 0\ttime_proc: %d", c.Calls, c.Time.Milliseconds()))
		}
	}
	s.w.Strings(out...)
	return nil
}

// describeLevels has the columns of C++ LevelDB, and not goleveldb's: ssdb-cli's
// export sums the third as whole numbers, from the fourth line on.
func describeLevels(stats leveldb.Stats) string {
	const mb = 1 << 20
	var out strings.Builder
	fmt.Fprintf(&out, "%42s\nLevel  Files Size(MB) Time(sec) Read(MB) Write(MB)\n%s\n", "Compactions", strings.Repeat("-", 50))
	for level, files := range stats.LevelTablesCounts {
		if took := stats.LevelDurations[level]; files > 0 || took > 0 {
			fmt.Fprintf(&out, "%3d %8d %8.0f %9.0f %8.0f %9.0f\n", level, files, float64(stats.LevelSizes[level])/mb,
				took.Seconds(), float64(stats.LevelRead[level])/mb, float64(stats.LevelWrite[level])/mb)
		}
	}
	return out.String()
}

func describeRanges(ends [len(namespaces)][2]string) string {
	lines := make([]string, len(ends))
	for i, label := range []string{"kv  ", "hash", "zset", "list"} {
		lines[i] = fmt.Sprintf("    %s: %q - %q", label, ends[i][0], ends[i][1])
	}
	return strings.Join(lines, "\n")
}

func redisInfo(s *Session, args [][]byte) error {
	info := s.exec.node.Info()
	stats := s.exec.Stats()
	size, err := s.diskSize()
	if err != nil {
		return err
	}
	loading := 0
	if s.exec.node.AdmitRead() != nil {
		loading = 1
	}
	var calls []string
	for _, c := range stats.Commands {
		usec := c.Time.Microseconds()
		calls = append(calls, fmt.Sprintf("cmdstat_%s:calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=0,failed_calls=%d",
			c.Name, c.Calls, usec, float64(usec)/float64(c.Calls), c.Errors))
	}
	asked := func(word string) bool {
		return slices.ContainsFunc(args, func(arg []byte) bool { return is(arg, word) })
	}
	var sections []string
	section := func(title string, lines ...string) {
		usual := title != "Commandstats" && (len(args) == 0 || asked("default"))
		if usual || asked(title) || asked("all") || asked("everything") {
			sections = append(sections, strings.Join(slices.Concat([]string{"# " + title}, lines, []string{""}), "\r\n"))
		}
	}
	section("Server", "redis_version:"+redisVersion, "ssdbjet_version:"+info.Version, "redis_mode:standalone",
		fmt.Sprint("process_id:", os.Getpid()), fmt.Sprint("uptime_in_seconds:", int64(time.Since(s.exec.started).Seconds())))
	section("Clients", fmt.Sprint("connected_clients:", stats.Connections))
	section("Persistence", fmt.Sprint("loading:", loading), fmt.Sprint("used_disk:", size))
	section("Stats", fmt.Sprint("total_connections_received:", stats.Accepted),
		fmt.Sprint("total_commands_processed:", stats.Calls()), fmt.Sprint("rejected_connections:", stats.Refused))
	section("Replication", replicationLines(info)...)
	section("Commandstats", calls...)
	section("Cluster", "cluster_enabled:0")
	section("Keyspace") // counting the keys would walk them all
	s.w.Bulk([]byte(strings.Join(sections, "\r\n")))
	return nil
}

// upstream returns the link to the node's master, at the address that clients use.
func (i Info) upstream() (l Link) {
	if len(i.Following) > 0 {
		l = i.Following[0]
	}
	l.Addr = cmp.Or(i.Leader, l.Addr)
	return l
}

func (i Info) replicas() []Link {
	return slices.DeleteFunc(slices.Clone(i.Sinks), func(l Link) bool { return !l.Replica })
}

// pick returns Redis's word for the state of a link.
func (l Link) pick(synced, copying, down string) string {
	switch l.State {
	case "SYNC":
		return synced
	case "COPY":
		return copying
	}
	return down
}

func replicationLines(info Info) []string {
	lines := []string{"role:master"}
	if up := info.upstream(); !info.leads() {
		host, port := hostPort(up.Addr)
		lines = []string{
			"role:slave", "master_host:" + host, "master_port:" + port, "master_link_status:" + up.pick("up", "down", "down"),
			"master_sync_in_progress:" + up.pick("0", "1", "0"), fmt.Sprint("slave_repl_offset:", up.LastSeq), "slave_read_only:1",
		}
	}
	replicas := info.replicas()
	lines = append(lines, fmt.Sprint("connected_slaves:", len(replicas)))
	for i, l := range replicas {
		host, port := hostPort(l.Addr)
		lines = append(lines, fmt.Sprintf("slave%d:ip=%s,port=%s,state=%s,offset=%d", i, host, port, l.pick("online", "send_bulk", "wait_bgsave"), l.LastSeq))
	}
	return append(lines, fmt.Sprint("master_repl_offset:", info.MaxSeq))
}

func role(s *Session, _ [][]byte) error {
	info := s.exec.node.Info()
	if info.leads() {
		replicas := info.replicas()
		s.w.Array(3)
		s.w.Item([]byte("master"))
		s.w.Int(int64(info.MaxSeq))
		s.w.Array(len(replicas))
		for _, l := range replicas {
			host, port := hostPort(l.Addr)
			s.w.Strings(host, port, strconv.FormatUint(l.LastSeq, 10))
		}
		return nil
	}
	up := info.upstream()
	host, port := hostPort(up.Addr)
	number, _ := strconv.ParseInt(port, 10, 64) // 0 stands for unknown
	s.w.Array(5)
	s.w.Item([]byte("slave"))
	s.w.Item([]byte(host))
	s.w.Int(number)
	s.w.Item([]byte(up.pick("connected", "sync", "connect")))
	s.w.Int(int64(up.LastSeq))
	return nil
}
