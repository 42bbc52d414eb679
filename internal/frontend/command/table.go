package command

import "github.com/ssdbjet/ssdbjet/binlog"

// The groups whose arguments may be secrets.
const (
	groupConnection = "Connection"
	groupServer     = "Server"
)

type group struct {
	title string
	forms []form
}

// groups is the command table. docs/reference/commands.md is made from it.
func groups() []group {
	return []group{
		{"Keys", keyForms()},
		{"Hashes", hashForms()},
		{"Sorted sets", zsetForms()},
		{"Queues", queueForms()},
		{"Any type", keyspaceForms()},
		{groupConnection, connectionForms()},
		{groupServer, serverForms()},
	}
}

func keyForms() []form {
	return []form{
		{both, point, "get key", keys.get, "The value"},
		{ssdb, stores, "set key value", keys.setPairs, "Sets the value and keeps the deadline; 1"},
		{ssdb, stores, "setx key value seconds", setx, "Sets the value and a deadline; 1"},
		{both, stores, "setnx key value", keys.setIfAbsent, "Sets a key that does not exist; 1 if it did so"},
		{both, stores, "getset key value", getset, "Sets the value; the old one. Over RESP it drops the deadline"},
		{ssdb, updates, "del key", keys.delete, "Deletes the key; always 1"},
		{ssdb, point, "exists key", keys.exists, "1 or 0"},
		{ssdb, stores, "incr key [by]", keys.incr, "Adds 1 or `by`; the sum"},
		{ssdb, stores, "decr key [by]", keys.decr, "Subtracts 1 or `by`; the result"},
		{ssdb, updates, "expire key seconds", inSeconds.expire("expire"), "Sets a deadline; 1 if the key exists"},
		{ssdb, point, "ttl key", ssdbTTL, "Whole seconds left, or -1"},
		{both, point, "strlen key", keys.length, "The length of the value"},
		{ssdb, point, "substr key [start [size]]", bySize.get, "`size` bytes from `start`; a negative size leaves that many at the end"},
		{ssdb, point, "getrange key [start [end]]", byEnd.get, "The bytes from `start` to `end`"},
		{both, point, "getbit key offset", getbit, "One bit; offset 0 is the highest bit of the first byte"},
		{both, stores, "setbit key offset bit", setbit, "Sets one bit; the old one"},
		{ssdb, point, "countbit key [start [size]]", bySize.countBits, "The bits set in what `substr` gives"},
		{ssdb, point, "bitcount key [start [end]]", byEnd.countBits, "The bits set in what `getrange` gives"},
		{ssdb, reads, "scan start end limit", keys.scan(pairs, forward), "Keys and values in a range"},
		{ssdb, reads, "rscan start end limit", keys.scan(pairs, backward), "The same, backwards"},
		{ssdb, reads, "keys start end limit", keys.scan(names, forward), "Keys in a range"},
		{ssdb, reads, "rkeys start end limit", keys.scan(names, backward), "The same, backwards"},
		{ssdb, reads, "multi_get key [key ...]", keys.getPairs, "Each key that exists, and its value"},
		{ssdb, reads, "multi_exists key [key ...]", keys.existsEach, "Each key, and 1 or 0"},
		{ssdb, stores, "multi_set key value [key value ...]", keys.setPairs, "Sets the values; the number of pairs"},
		{ssdb, updates, "multi_del key [key ...]", keys.delete, "Deletes the keys; the number of arguments"},

		{redis, stores, "SET key value [NX|XX] [GET] [EX s|PX ms|EXAT s|PXAT ms|KEEPTTL]", redisSet, ""},
		{redis, stores, "SETEX key seconds value", inSeconds.set("setex"), ""},
		{redis, stores, "PSETEX key milliseconds value", inMillis.set("psetex"), ""},
		{redis, updates, "GETDEL key", getdel, ""},
		{redis, stores, "APPEND key value", appendValue, "Rewrites the whole value"},
		{redis, reads, "MGET key [key ...]", keys.getEach, ""},
		{redis, stores, "MSET key value [key value ...]", mset, ""},
		{redis, stores, "INCR key", keys.incr, ""},
		{redis, stores, "DECR key", keys.decr, ""},
		{redis, stores, "INCRBY key by", keys.incr, ""},
		{redis, stores, "DECRBY key by", keys.decr, ""},
		{redis, point, "GETRANGE key start end", asRedis.get, ""},
		{redis, point, "SUBSTR key start end", asRedis.get, ""},
		{redis, point, "BITCOUNT key [start end [BYTE|BIT]]", redisBitcount, ""},
		{redis, updates, "EXPIRE key seconds [NX|XX|GT|LT]", inSeconds.expire("expire"), "An error on a hash, sorted set or list"},
		{redis, updates, "PEXPIRE key milliseconds [NX|XX|GT|LT]", inMillis.expire("pexpire"), "The same"},
		{redis, updates, "EXPIREAT key second [NX|XX|GT|LT]", atSecond.expire("expireat"), "The same"},
		{redis, updates, "PEXPIREAT key millisecond [NX|XX|GT|LT]", atMilli.expire("pexpireat"), "The same"},
		{redis, updates, "PERSIST key", persist, ""},
		{redis, reads, "TTL key", inSeconds.ttl, ""},
		{redis, reads, "PTTL key", inMillis.ttl, ""},
	}
}

func hashForms() []form {
	const t = binlog.Hash
	return []form{
		{both, point, "hget name field", fields.get, "The value"},
		{ssdb, stores, "hset name field value", fields.setPairs, "Sets the value; 1 if the field is new"},
		{ssdb, updates, "hdel name field", fields.delete, "Deletes the field; 1 if it existed"},
		{both, point, "hexists name field", fields.exists, "1 or 0"},
		{ssdb, stores, "hincr name field [by]", fields.incr, "Adds 1 or `by`; the sum"},
		{ssdb, stores, "hdecr name field [by]", fields.decr, "Subtracts 1 or `by`; the result"},
		{ssdb, point, "hsize name", size(t), "The number of fields"},
		{ssdb, sweeps, "hclear name", clearAll(t), "Deletes every field; their number"},
		{both, reads, "hgetall name", wholeHash(pairs), "All fields and values, in the order of the fields"},
		{ssdb, reads, "hscan name start end limit", fields.scan(pairs, forward), "Fields and values in a range"},
		{ssdb, reads, "hrscan name start end limit", fields.scan(pairs, backward), "The same, backwards"},
		{ssdb, reads, "hkeys name start end limit", fields.scan(names, forward), "Fields in a range"},
		{ssdb, reads, "hvals name start end limit", fields.scan(values, forward), "The values of those"},
		{ssdb, reads, "hlist start end limit", listNames(t, forward), "Names of hashes in a range"},
		{ssdb, reads, "hrlist start end limit", listNames(t, backward), "The same, backwards"},
		{ssdb, reads, "multi_hget name field [field ...]", fields.getPairs, "Each field that exists, and its value"},
		{ssdb, reads, "multi_hexists name field [field ...]", fields.existsEach, "Each field, and 1 or 0"},
		{ssdb, reads, "multi_hsize name [name ...]", sizeEach(t), "Each name, and its size"},
		{ssdb, stores, "multi_hset name field value [field value ...]", fields.setPairs, "Sets the values; the number of new fields"},
		{ssdb, updates, "multi_hdel name field [field ...]", fields.delete, "Deletes the fields; the number that existed"},
		{ssdb, point, "hfix name", size(t), "The size. It is stored with the rows, so there is nothing to mend"},

		{redis, stores, "HSET name field value [field value ...]", fields.setPairs, ""},
		{redis, stores, "HMSET name field value [field value ...]", quietly(fields.setPairs), ""},
		{redis, stores, "HSETNX name field value", fields.setIfAbsent, ""},
		{redis, reads, "HMGET name field [field ...]", fields.getEach, ""},
		{redis, updates, "HDEL name field [field ...]", fields.delete, ""},
		{redis, stores, "HINCRBY name field by", fields.incr, ""},
		{redis, point, "HLEN name", size(t), ""},
		{redis, point, "HSTRLEN name field", fields.length, ""},
		{redis, reads, "HKEYS name", wholeHash(names), ""},
		{redis, reads, "HVALS name", wholeHash(values), ""},
		{redis, reads, "HSCAN name cursor [MATCH pattern] [COUNT n]", redisHscan, ""},
	}
}

func zsetForms() []form {
	const t = binlog.ZSet
	return []form{
		{ssdb, point, "zget name member", members.get, "The score"},
		{ssdb, stores, "zset name member score", members.setPairs, "Sets the score; 1 if the member is new"},
		{ssdb, updates, "zdel name member", members.delete, "Deletes the member; 1 if it existed"},
		{ssdb, point, "zexists name member", members.exists, "1 or 0"},
		{ssdb, stores, "zincr name member [by]", members.incr, "Adds 1 or `by`; the new score"},
		{ssdb, stores, "zdecr name member [by]", members.decr, "Subtracts 1 or `by`; the new score"},
		{ssdb, point, "zsize name", size(t), "The number of members"},
		{ssdb, sweeps, "zclear name", clearAll(t), "Deletes every member; their number"},
		{both, reads, "zrank name member", front.zrank, "The member's place, from 0 at the lowest score"},
		{ssdb, reads, "zrrank name member", back.zrank, "The same, from the highest"},
		{ssdb, reads, "zrange name offset limit", front.zrange, "Members and scores by place"},
		{ssdb, reads, "zrrange name offset limit", back.zrange, "The same, from the highest"},
		{ssdb, reads, "zscan name member min max [offset] limit", zscan(pairs, forward), "Members and scores, after `member` at score `min` (at its own if `min` is empty)"},
		{ssdb, reads, "zrscan name member max min [offset] limit", zscan(pairs, backward), "The same, backwards"},
		{ssdb, reads, "zkeys name member min max limit", zscan(names, forward), "`zscan` without the scores"},
		{both, reads, "zcount name min max", zcount, "The number of members with a score in the range"},
		{ssdb, reads, "zsum name min max", zsum, "The sum of their scores"},
		{ssdb, reads, "zavg name min max", zavg, "Their mean, or `-nan` if there are none"},
		{both, sweeps, "zremrangebyscore name min max", zremove(pickScores), "Deletes members by score; their number"},
		{both, sweeps, "zremrangebyrank name start stop", zremove(pickRanks), "Deletes members by place; their number"},
		{ssdb, updates, "zpop_front name limit", front.zpop, "Deletes the lowest members; those and their scores"},
		{ssdb, updates, "zpop_back name limit", back.zpop, "The same for the highest"},
		{ssdb, reads, "zlist start end limit", listNames(t, forward), "Names of sorted sets in a range"},
		{ssdb, reads, "zrlist start end limit", listNames(t, backward), "The same, backwards"},
		{ssdb, reads, "multi_zget name member [member ...]", members.getPairs, "Each member that exists, and its score"},
		{ssdb, reads, "multi_zexists name member [member ...]", members.existsEach, "Each member, and 1 or 0"},
		{ssdb, reads, "multi_zsize name [name ...]", sizeEach(t), "Each name, and its size"},
		{ssdb, stores, "multi_zset name member score [member score ...]", members.setPairs, "Sets the scores; the number of new members"},
		{ssdb, updates, "multi_zdel name member [member ...]", members.delete, "Deletes the members; the number that existed"},
		{ssdb, point, "zfix name", size(t), "The size; there is nothing to mend"},

		{redis, stores, "ZADD name [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]", zadd, "Scores are 64-bit integers"},
		{redis, stores, "ZINCRBY name by member", zincrby, "The same"},
		{redis, updates, "ZREM name member [member ...]", members.delete, ""},
		{redis, point, "ZSCORE name member", members.get, ""},
		{redis, reads, "ZMSCORE name member [member ...]", members.getEach, ""},
		{redis, point, "ZCARD name", size(t), ""},
		{redis, reads, "ZREVRANK name member", back.zrank, ""},
		{redis, reads, "ZRANGE name start stop [BYSCORE] [REV] [LIMIT offset n] [WITHSCORES]", zquery{}.run, "No BYLEX"},
		{redis, reads, "ZREVRANGE name start stop [WITHSCORES]", zquery{fixed: true, reverse: true}.run, ""},
		{redis, reads, "ZRANGEBYSCORE name min max [WITHSCORES] [LIMIT offset n]", zquery{fixed: true, byScore: true}.run, ""},
		{redis, reads, "ZREVRANGEBYSCORE name max min [WITHSCORES] [LIMIT offset n]", zquery{fixed: true, byScore: true, reverse: true}.run, ""},
		{redis, updates, "ZPOPMIN name [count]", front.zpop, ""},
		{redis, updates, "ZPOPMAX name [count]", back.zpop, ""},
		{redis, reads, "ZSCAN name cursor [MATCH pattern] [COUNT n]", redisZscan, ""},
	}
}

func queueForms() []form {
	const t = binlog.Queue
	return []form{
		{ssdb, stores, "qpush_back name item [item ...]", back.push, "Adds items at the back; the new size"},
		{ssdb, stores, "qpush_front name item [item ...]", front.push, "The same at the front"},
		{ssdb, stores, "qpush name item [item ...]", back.push, "`qpush_back`"},
		{ssdb, updates, "qpop_front name [limit]", front.qpop, "Takes items from the front. Only a limit of 1 can give `not_found`"},
		{ssdb, updates, "qpop_back name [limit]", back.qpop, "The same from the back"},
		{ssdb, updates, "qpop name [limit]", front.qpop, "`qpop_front`"},
		{ssdb, sweeps, "qtrim_front name [limit]", front.qtrim, "Deletes items from the front; their number"},
		{ssdb, sweeps, "qtrim_back name [limit]", back.qtrim, "The same from the back"},
		{ssdb, reads, "qfront name", front.peek, "The first item"},
		{ssdb, reads, "qback name", back.peek, "The last item"},
		{ssdb, reads, "qget name index", qget, "The item at an index"},
		{ssdb, updates, "qset name index item", qset, "Replaces the item at an index"},
		{ssdb, reads, "qslice name start stop", slice(sliced), "The items from `start` to `stop`"},
		{ssdb, reads, "qrange name offset limit", qrange, "`qslice` from `offset` to `offset + limit - 1`"},
		{ssdb, point, "qsize name", size(t), "The number of items"},
		{ssdb, sweeps, "qclear name", clearAll(t), "Deletes every item; their number"},
		{ssdb, reads, "qlist start end limit", listNames(t, forward), "Names of queues in a range"},
		{ssdb, reads, "qrlist start end limit", listNames(t, backward), "The same, backwards"},
		{ssdb, plain, "qfix name", succeed, "Nothing: there is nothing to mend"},

		{redis, stores, "LPUSH name item [item ...]", front.push, ""},
		{redis, stores, "RPUSH name item [item ...]", back.push, ""},
		{redis, updates, "LPOP name [count]", front.redisPop, ""},
		{redis, updates, "RPOP name [count]", back.redisPop, ""},
		{redis, point, "LLEN name", size(t), ""},
		{redis, reads, "LINDEX name index", qget, ""},
		{redis, updates, "LSET name index item", lset, ""},
		{redis, reads, "LRANGE name start stop", slice(clamped), ""},
		{redis, updates, "LTRIM name start stop", ltrim, "Drops at most 1,048,576 items"},
	}
}

func keyspaceForms() []form {
	return []form{
		{ssdb, sweeps, "flushdb", flushdb, "Deletes everything, on replicas too"},
		{ssdb, alone, "dbsize", ssdbDBSize, "About how many bytes the data takes on disk"},

		{redis, sweeps, "DEL name [name ...]", redisDel, "Deletes the name from all four types"},
		{redis, sweeps, "UNLINK name [name ...]", redisDel, "The same"},
		{redis, reads, "EXISTS name [name ...]", redisExists, ""},
		{redis, reads, "TYPE name", keyType, "The first of string, hash, zset and list that has the name"},
		{redis, reads, "KEYS pattern", redisKeys, "Seeks to the pattern's fixed beginning"},
		{redis, reads, "SCAN cursor [MATCH pattern] [COUNT n] [TYPE type]", redisScan, "The same. A cursor is good on the node that gave it"},
		{redis, reads, "DBSIZE", redisDBSize, "Counts the names, one by one"},
		{redis, sweeps, "FLUSHDB [SYNC|ASYNC]", flushdb, "Always SYNC"},
		{redis, sweeps, "FLUSHALL [SYNC|ASYNC]", flushdb, "The same"},
	}
}

func connectionForms() []form {
	return []form{
		{ssdb, plain, "ping", succeed, "Nothing"},
		{ssdb, alone | modeOpen, "auth password", ssdbAuth, "Authenticates; 1"},
		{ssdb, alone, "ignore_key_range", ignoreKeyRange, "Lifts the key range for this connection"},
		{both, waits, "wait replicas timeout", wait, "Waits until that many replicas have this connection's writes, or for `timeout` ms (0 is no limit); how many have them"},
		{both, waits, "catchup [timeout]", catchup, "Waits until this node has all that its master had at the call; an error after `timeout` ms (10,000; 0 is no limit)"},

		{redis, modeListener, "PING [message]", redisPing, ""},
		{redis, plain, "ECHO message", echo, ""},
		{redis, alone | modeOpen, "AUTH [user] password", redisAuth, "The only user is `default`"},
		{redis, alone | modeOpen, "HELLO [2 [AUTH user password] [SETNAME client]]", hello, "Version 3 gets `NOPROTO`, on which clients fall back"},
		{redis, plain, "SELECT index", selectDB, "Only 0"},
		{redis, plain, "CLIENT subcommand [argument ...]", client, "ID, GETNAME, SETNAME, SETINFO"},
		{redis, modeAtOnce | modeOpen | modeListener, "QUIT", quit, ""},
		{redis, modeAtOnce, "MULTI", multi, ""},
		{redis, modeAtOnce, "EXEC", exec, "One atomic commit, on replicas too"},
		{redis, modeAtOnce, "DISCARD", discard, ""},
		{redis, alone, "WATCH name [name ...]", unsupported("WATCH is not supported; use SET with NX or GET, or a counter"), "An error"},
		{redis, plain, "UNWATCH", succeed, ""},
		{redis, alone | modeListener, "SUBSCRIBE channel [channel ...]", subscribe, "Only Sentinel's channels; `+switch-master` names the leader at once and at each change"},
		{redis, alone | modeListener, "UNSUBSCRIBE [channel ...]", unsubscribe, ""},
	}
}

func serverForms() []form {
	return []form{
		{ssdb, alone, "info [section]", ssdbInfo, "The node's state, with `binlogs` and `replication`. Sections: `cmd`, `leveldb`, `range`"},
		{ssdb, alone, "version", version, "ssdbjet's version"},
		{ssdb, waits, "compact", compact, "Compacts the whole store; other clients go on"},
		{ssdb, alone, "clear_binlog", unsupported("the binlog trims itself, and sinks depend on it; to keep less, lower --retention"), "An error: `--retention` bounds the binlog"},
		{ssdb, waits, "dump [start [end [limit]]]", stream("dump"), "Streams a snapshot as SSDB's raw keys, for `ssdb-dump`. Native only"},
		{ssdb, waits, "sync140 [seq [last [type [option]]]]", stream("sync140"), "Feeds a real SSDB slave. Native only"},
		{ssdb, waits | modeChanges, "slaveof id host [port [auth [seq [last]]]]", slaveof, "Follows a real SSDB. `slaveof no one` undoes that until the first COPY has ended"},
		{both, waits, "jet verb [argument ...]", jet, "What `ssdbjet status` and its kin call. Natively, `more` packets of progress come before the reply"},
		{ssdb, alone, "get_kv_range", getKeyRange, "The range of plain keys that this node serves"},
		{ssdb, alone, "get_key_range", getKeyRange, "The same"},
		{ssdb, alone | modeChanges, "set_kv_range start end", setKeyRange, "Sets it, for good and on this node alone. Commands on one key outside it get `out_of_range`"},
		{ssdb, alone, "list_allow_ip", allowList.list, "The allow list. These six need a loopback connection, and hold until a restart"},
		{ssdb, alone, "add_allow_ip rule", allowList.add, "Adds an address, a prefix such as `10.1`, a CIDR block or `all`"},
		{ssdb, alone, "del_allow_ip rule", allowList.remove, "Removes one"},
		{ssdb, alone, "list_deny_ip", denyList.list, "The deny list"},
		{ssdb, alone, "add_deny_ip rule", denyList.add, "Adds a rule"},
		{ssdb, alone, "del_deny_ip rule", denyList.remove, "Removes one"},

		{redis, alone, "INFO [section ...]", redisInfo, "The keyspace section is empty"},
		{redis, alone, "ROLE", role, ""},
		{redis, plain, "TIME", serverTime, ""},
		{redis, alone, "SLOWLOG subcommand [count]", slowlog, "GET, LEN, RESET. Entries show the key and no other argument"},
		{redis, alone, "CONFIG subcommand [argument ...]", config, "Only GET, of a few settings that tools ask for"},
		{redis, alone, "COMMAND [argument ...]", commandInfo, "COUNT, LIST"},
		{redis, alone, "SENTINEL subcommand [feed]", sentinel, "GET-MASTER-ADDR-BY-NAME, MASTERS, MASTER, REPLICAS, SENTINELS. The master's name is the feed's"},
	}
}
