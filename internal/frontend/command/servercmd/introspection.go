package servercmd

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/glob"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/stats"
)

// This file has the short commands with which tools ask about the server. INFO is
// in info_ssdb.go and info_redis.go.

// redisVersion is the version of Redis whose commands are served over RESP. Clients
// choose the features that they use by it.
const redisVersion = "7.0.0"

// defaultSlowLogCount is the number of entries that SLOWLOG GET returns by default.
const defaultSlowLogCount = 10

func version(c *Client, _ [][]byte) error {
	c.reply.Bulk([]byte(c.server.node.Info().Version))
	return nil
}

// ssdbDBSize answers with a size in bytes. Redis's DBSIZE, which counts keys, is a
// data command.
func ssdbDBSize(c *Client, _ [][]byte) error {
	size, err := c.server.diskSize()
	if err != nil {
		return err
	}
	c.reply.Int(size)
	return nil
}

// serverTime answers with the Unix time, as seconds and microseconds.
func serverTime(c *Client, _ [][]byte) error {
	now := time.Now()
	micros := now.Nanosecond() / int(time.Microsecond)
	reply.Strings(c.reply, strconv.FormatInt(now.Unix(), 10), strconv.Itoa(micros))
	return nil
}

// commandInfo is Redis's COMMAND. redis-cli asks for COMMAND DOCS when it starts,
// and uses its built-in help when that fails.
func commandInfo(c *Client, args [][]byte) error {
	names := c.server.commandNames
	switch {
	case len(args) == 1 && spec.IsWord(args[0], "count"):
		c.reply.Int(int64(len(names)))
	case len(args) == 1 && spec.IsWord(args[0], "list"):
		reply.Strings(c.reply, names...)
	default:
		return unknownSubcommand("COMMAND", "COUNT and LIST")
	}
	return nil
}

// redisSettings are the settings that Redis's tools and job queues ask about, with
// the values that describe this server.
var redisSettings = []struct{ name, value string }{
	{"appendonly", "no"},
	{"databases", "1"},
	{"maxmemory", "0"},
	{"maxmemory-policy", "noeviction"},
	{"proto-max-bulk-len", strconv.Itoa(spec.MaxValue)},
	{"save", ""},
}

// config is CONFIG GET. It lists the settings that match any of the patterns.
func config(c *Client, args [][]byte) error {
	if len(args) < 2 || !spec.IsWord(args[0], "get") {
		return unknownSubcommand("CONFIG", "GET")
	}

	var found []string
	for _, setting := range redisSettings {
		matches := func(pattern []byte) bool { return glob.Match(bytes.ToLower(pattern), []byte(setting.name)) }
		if slices.ContainsFunc(args[1:], matches) {
			found = append(found, setting.name, setting.value)
		}
	}
	reply.Strings(c.reply, found...)
	return nil
}

func slowlog(c *Client, args [][]byte) error {
	log := c.server.slowLog
	switch subcommand := args[0]; {
	case spec.IsWord(subcommand, "reset") && len(args) == 1:
		log.Reset()
		c.reply.OK()
	case spec.IsWord(subcommand, "len") && len(args) == 1:
		c.reply.Int(int64(len(log.Entries())))
	case spec.IsWord(subcommand, "get"):
		count, err := c.family.OptionalInt(args, 1, defaultSlowLogCount)
		if err != nil {
			return err
		}
		c.replySlowEntries(log.Entries(), count)
	default:
		return unknownSubcommand("SLOWLOG", "GET, LEN and RESET")
	}
	return nil
}

// replySlowEntries answers with the first count entries, or with all of them if
// count is negative.
func (c *Client) replySlowEntries(entries []stats.SlowEntry, count int64) {
	if count >= 0 && count < int64(len(entries)) {
		entries = entries[:count]
	}

	const fieldsPerEntry = 6
	c.reply.Array(len(entries))
	for _, entry := range entries {
		c.reply.Array(fieldsPerEntry)
		c.reply.Int(int64(entry.ID))
		c.reply.Int(entry.At.Unix())
		c.reply.Int(entry.Latency.Microseconds())
		reply.Strings(c.reply, entry.Words...)
		c.reply.Bulk([]byte(entry.Client))
		c.reply.Bulk(nil) // This is the client's name, which the log does not keep.
	}
}
