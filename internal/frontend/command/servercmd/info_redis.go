package servercmd

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/stats"
)

// This file has Redis's INFO, with the fields that clients and monitoring tools read.

// An infoSection is a title and its "name:value" lines.
type infoSection struct {
	title string
	lines []string
	// onRequest leaves the section out unless the request names it or asks for all.
	onRequest bool
}

func redisInfo(c *Client, args [][]byte) error {
	sections, err := c.server.redisInfoSections()
	if err != nil {
		return err
	}

	asksFor := func(word string) bool {
		return slices.ContainsFunc(args, func(arg []byte) bool { return spec.IsWord(arg, word) })
	}
	wantsDefault := len(args) == 0 || asksFor("default")
	wantsAll := asksFor("all") || asksFor("everything")

	var texts []string
	for _, section := range sections {
		if wantsAll || asksFor(section.title) || wantsDefault && !section.onRequest {
			lines := append([]string{"# " + section.title}, section.lines...)
			texts = append(texts, strings.Join(lines, "\r\n")+"\r\n")
		}
	}
	c.reply.Bulk([]byte(strings.Join(texts, "\r\n")))
	return nil
}

func (s *Server) redisInfoSections() ([]infoSection, error) {
	info := s.node.Info()
	counters := s.stats()
	size, err := s.diskSize()
	if err != nil {
		return nil, err
	}
	loading := 0
	if s.node.AdmitRead() != nil {
		loading = 1
	}

	return []infoSection{
		{title: "Server", lines: []string{
			"redis_version:" + redisVersion,
			"ssdbjet_version:" + info.Version,
			"redis_mode:standalone",
			fmt.Sprint("process_id:", os.Getpid()),
			fmt.Sprint("uptime_in_seconds:", int64(time.Since(s.started).Seconds())),
		}},
		{title: "Clients", lines: []string{
			fmt.Sprint("connected_clients:", counters.Connections),
		}},
		{title: "Persistence", lines: []string{
			fmt.Sprint("loading:", loading),
			fmt.Sprint("used_disk:", size),
		}},
		{title: "Stats", lines: []string{
			fmt.Sprint("total_connections_received:", counters.Accepted),
			fmt.Sprint("total_commands_processed:", counters.Calls()),
			fmt.Sprint("rejected_connections:", counters.Refused),
		}},
		{title: "Replication", lines: replicationLines(info)},
		{title: "Commandstats", lines: commandStatsLines(counters.Commands), onRequest: true},
		{title: "Cluster", lines: []string{"cluster_enabled:0"}},
		{title: "Keyspace"}, // It is empty, because counting the keys would read them all.
	}, nil
}

func commandStatsLines(commands []stats.Command) []string {
	var lines []string
	for _, command := range commands {
		micros := command.Time.Microseconds()
		lines = append(lines, fmt.Sprintf(
			"cmdstat_%s:calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=0,failed_calls=%d",
			command.Name, command.Calls, micros, float64(micros)/float64(command.Calls), command.Errors))
	}
	return lines
}

// replicationLines reports sequence numbers where Redis has offsets.
func replicationLines(info NodeInfo) []string {
	lines := []string{"role:master"}
	if !info.isMaster() {
		lines = upstreamLines(info.upstream())
	}

	replicas := info.replicas()
	state := stateWords{synced: "online", copying: "send_bulk", down: "wait_bgsave"}
	lines = append(lines, fmt.Sprint("connected_slaves:", len(replicas)))
	for i, replica := range replicas {
		host, port := splitAddr(replica.Addr)
		lines = append(lines, fmt.Sprintf("slave%d:ip=%s,port=%s,state=%s,offset=%d",
			i, host, port, state.of(replica), replica.LastSeq))
	}
	return append(lines, fmt.Sprint("master_repl_offset:", info.MaxSeq))
}

func upstreamLines(upstream ReplicationStatus) []string {
	host, port := splitAddr(upstream.Addr)
	status := stateWords{synced: "up", copying: "down", down: "down"}
	syncInProgress := stateWords{synced: "0", copying: "1", down: "0"}
	return []string{
		"role:slave",
		"master_host:" + host,
		"master_port:" + port,
		"master_link_status:" + status.of(upstream),
		"master_sync_in_progress:" + syncInProgress.of(upstream),
		fmt.Sprint("slave_repl_offset:", upstream.LastSeq),
		"slave_read_only:1",
	}
}
