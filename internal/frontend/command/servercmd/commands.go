// Package servercmd implements the commands that are about a connection or about
// the node, and not about rows: AUTH, INFO, SLAVEOF, SENTINEL and the like.
//
// A Server holds the state that these commands share, and a Client holds that of
// one connection. Commands give their results to a reply.Writer, and reach the
// rest of the daemon through Node.
//
// To add a command, write its handler in the file for its subject, and add an
// entry to the table in commands.go. Then update the manual with
//
//	go test ./internal/frontend/command -run Manual -update
package servercmd

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// A Command is one entry of the command table.
type Command struct {
	spec.Spec
	handler handler
}

// A handler implements a command. args are the arguments after the command's
// name. It either gives one reply or returns an error.
type handler func(c *Client, args [][]byte) error

// Run runs the command for a client, by the rules of family, which is spec.SSDB or
// spec.Redis. The caller must have checked args with AcceptsArgCount.
func (cmd *Command) Run(c *Client, family spec.Family, args [][]byte) error {
	c.family = family
	return cmd.handler(c, args)
}

// Groups returns every server command.
func Groups() []spec.Group[Command] {
	return []spec.Group[Command]{
		{Title: "Connection", Commands: connectionCommands()},
		{Title: "Server", Commands: slices.Concat(ssdbServerCommands(), redisServerCommands())},
	}
}

// Short names for the flags of the table's entries.
const (
	noFlags    = spec.NoFlags
	noMulti    = spec.NoMulti
	blocking   = spec.NoMulti | spec.Blocking
	beforeAuth = spec.AllowedBeforeAuth
	subscribed = spec.AllowedWhileSubscribed
)

func connectionCommands() []Command {
	return []Command{
		ssdb("ping", noFlags, ssdbPing, "Does nothing"),
		ssdb("auth password", noMulti|beforeAuth, ssdbAuth, "Authenticates; returns 1"),
		ssdb("ignore_key_range", noMulti, ignoreKeyRange, "Turns off the key range for this connection"),
		both("wait replicas timeout", blocking, wait,
			"Waits until that many replicas have this connection's writes, or for `timeout` ms (0 is no limit); "+
				"returns how many have them"),
		both("catchup [timeout]", blocking, catchup,
			"Waits until this node has everything that its master had at the time of the call. "+
				"Fails after `timeout` ms (10,000 by default; 0 is no limit)"),

		redis("PING [message]", subscribed, redisPing, ""),
		redis("ECHO message", noFlags, echo, ""),
		redis("AUTH [user] password", noMulti|beforeAuth, redisAuth, "The only user is `default`"),
		redis("HELLO [2 [AUTH user password] [SETNAME client]]", noMulti|beforeAuth, hello,
			"Version 3 gets `NOPROTO`, which makes clients fall back to version 2"),
		redis("SELECT index", noFlags, selectDB, "The only database is 0"),
		redis("CLIENT subcommand [argument ...]", noFlags, clientCommand, "Only ID, GETNAME, SETNAME and SETINFO"),
		redis("QUIT", spec.NotQueued|beforeAuth|subscribed, quit, ""),
		redis("SUBSCRIBE channel [channel ...]", noMulti|subscribed, subscribe,
			"Only Sentinel's channels. `+switch-master` announces the current leader, and then each new one"),
		redis("UNSUBSCRIBE [channel ...]", noMulti|subscribed, unsubscribe, ""),
	}
}

func ssdbServerCommands() []Command {
	return []Command{
		ssdb("info [section]", noMulti, ssdbInfo,
			"Returns the node's state, with `binlogs` and `replication`. The sections are `cmd`, `leveldb` and `range`"),
		ssdb("version", noMulti, version, "Returns ssdbjet's version"),
		ssdb("dbsize", noMulti, ssdbDBSize, "Returns the approximate size of the data on disk, in bytes"),
		ssdb("compact", blocking, compact, "Compacts the whole store. Other clients are served meanwhile"),
		ssdb("clear_binlog", noMulti, clearBinlog, "Always fails. Use `--retention` to bound the binlog"),
		ssdb("dump [start [end [limit]]]", blocking, streamFromNode("dump"),
			"Streams a snapshot as SSDB's raw keys, for `ssdb-dump`. Native protocol only"),
		ssdb("sync140 [seq [last [type [option]]]]", blocking, streamFromNode("sync140"),
			"Replicates to a real SSDB slave. Native protocol only"),
		ssdb("slaveof id host [port [auth [seq [last]]]]", blocking|spec.ChangesNode, slaveof,
			"Replicates from a real SSDB. `slaveof no one` cancels that, but only until the first COPY has ended"),
		both("jet verb [argument ...]", blocking, jet,
			"Runs an operation for `ssdbjet status` or a similar subcommand. "+
				"In the native protocol, `more` packets report progress before the reply"),

		ssdb("get_kv_range", noMulti, getKeyRange, "Returns the range of plain keys that this node serves"),
		ssdb("get_key_range", noMulti, getKeyRange, "Another name for `get_kv_range`"),
		ssdb("set_kv_range start end", noMulti|spec.ChangesNode, setKeyRange,
			"Sets that range on this node only, and stores it. A command on one key outside it gets `out_of_range`"),

		ssdb("list_allow_ip", noMulti, allowList.list,
			"Returns the allow list. This command and the next five need a loopback connection, "+
				"and their changes last until a restart"),
		ssdb("add_allow_ip rule", noMulti, allowList.add,
			"Adds a rule to the allow list: an address, a prefix such as `10.1`, a CIDR block or `all`"),
		ssdb("del_allow_ip rule", noMulti, allowList.remove, "Removes a rule from the allow list"),
		ssdb("list_deny_ip", noMulti, denyList.list, "Returns the deny list"),
		ssdb("add_deny_ip rule", noMulti, denyList.add, "Adds a rule to the deny list"),
		ssdb("del_deny_ip rule", noMulti, denyList.remove, "Removes a rule from the deny list"),
	}
}

func redisServerCommands() []Command {
	return []Command{
		redis("INFO [section ...]", noMulti, redisInfo, "The keyspace section is empty"),
		redis("ROLE", noMulti, role, ""),
		redis("TIME", noFlags, serverTime, ""),
		redis("SLOWLOG subcommand [count]", noMulti, slowlog,
			"Only GET, LEN and RESET. An entry shows the key and no other argument"),
		redis("CONFIG subcommand [argument ...]", noMulti, config, "Only GET, for a few settings that tools ask for"),
		redis("COMMAND [argument ...]", noMulti, commandInfo, "Only COUNT and LIST"),
		redis("SENTINEL subcommand [feed]", noMulti, sentinel,
			"Only GET-MASTER-ADDR-BY-NAME, MASTERS, MASTER, REPLICAS and SENTINELS. "+
				"The master's name is the name of the feed"),
	}
}

// ssdb returns the entry of one of SSDB's commands. No server command has keys.
func ssdb(syntax string, flags spec.Flags, run handler, doc string) Command {
	return Command{Spec: spec.New(spec.SSDB, syntax, flags, spec.NoKeys, doc), handler: run}
}

// redis returns the entry of one of Redis's commands. Its doc says only how it
// differs from Redis.
func redis(syntax string, flags spec.Flags, run handler, doc string) Command {
	return Command{Spec: spec.New(spec.Redis, syntax, flags, spec.NoKeys, doc), handler: run}
}

// both returns the entry of a command that has one syntax in both families.
func both(syntax string, flags spec.Flags, run handler, doc string) Command {
	return Command{Spec: spec.New(spec.Both, syntax, flags, spec.NoKeys, doc), handler: run}
}
