package datacmd

import "slices"

// stringCommands is the table of the commands on plain keys, which Redis calls strings.
func stringCommands() []Command { return slices.Concat(ssdbStringCommands(), redisStringCommands()) }

func ssdbStringCommands() []Command {
	keys := &plainKeys
	return []Command{
		both("get key", pointRead, firstArg, keys.get, "Returns the value"),
		ssdb("set key value", create, firstArg, keys.setPairs, "Sets the value and keeps the deadline; returns 1"),
		ssdb("setx key value seconds", create, firstArg, setx, "Sets the value and a deadline; returns 1"),
		both("setnx key value", create, firstArg, keys.setIfAbsent,
			"Sets the value if the key does not exist; returns 1 if it did so"),
		both("getset key value", create, firstArg, getset,
			"Sets the value; returns the old one. Over RESP it also removes the deadline"),
		ssdb("del key", update, firstArg, keys.delete, "Deletes the key; always returns 1"),
		ssdb("exists key", pointRead, firstArg, keys.exists, "Returns 1 if the key exists, or 0"),
		ssdb("incr key [by]", create, firstArg, keys.incr, "Adds 1 or `by`; returns the new value"),
		ssdb("decr key [by]", create, firstArg, keys.decr, "Subtracts 1 or `by`; returns the new value"),
		ssdb("expire key seconds", update, firstArg, inSeconds.expire("expire"),
			"Sets a deadline; returns 1 if the key exists"),
		ssdb("ttl key", pointRead, firstArg, ssdbTTL, "Returns the whole seconds until the deadline, or -1"),
		both("strlen key", pointRead, firstArg, keys.valueLength, "Returns the length of the value"),
		ssdb("substr key [start [size]]", pointRead, firstArg, ssdbStartAndSize.get,
			"Returns `size` bytes from `start`. A negative size leaves out that many at the end"),
		ssdb("getrange key [start [end]]", pointRead, firstArg, ssdbStartAndEnd.get,
			"Returns the bytes from `start` to `end`"),
		both("getbit key offset", pointRead, firstArg, getbit,
			"Returns one bit. Offset 0 is the highest bit of the first byte"),
		both("setbit key offset bit", create, firstArg, setbit, "Sets one bit; returns the old one"),
		ssdb("countbit key [start [size]]", pointRead, firstArg, ssdbStartAndSize.countBits,
			"Counts the set bits in the bytes that `substr` would return"),
		ssdb("bitcount key [start [end]]", pointRead, firstArg, ssdbStartAndEnd.countBits,
			"Counts the set bits in the bytes that `getrange` would return"),
		ssdb("scan start end limit", read, wholeKeyspace, keys.listRange(scanPlainKeys, namesAndValues, forward),
			"Returns the keys and values in a range"),
		ssdb("rscan start end limit", read, wholeKeyspace, keys.listRange(scanPlainKeys, namesAndValues, backward),
			"Like `scan`, in reverse order"),
		ssdb("keys start end limit", read, wholeKeyspace, keys.listRange(scanPlainKeys, namesOnly, forward),
			"Returns the keys in a range"),
		ssdb("rkeys start end limit", read, wholeKeyspace, keys.listRange(scanPlainKeys, namesOnly, backward),
			"Like `keys`, in reverse order"),
		ssdb("multi_get key [key ...]", read, everyArg, keys.getExisting,
			"Returns each key that exists, with its value"),
		ssdb("multi_exists key [key ...]", read, everyArg, keys.existsEach, "Returns each key, with 1 or 0"),
		ssdb("multi_set key value [key value ...]", create, everyOtherArg, keys.setPairs,
			"Sets the values; returns the number of pairs"),
		ssdb("multi_del key [key ...]", update, everyArg, keys.delete,
			"Deletes the keys; returns the number of arguments"),
	}
}

func redisStringCommands() []Command {
	const onlyStringsExpire = "Fails on a key that is not a string"
	keys := &plainKeys
	return []Command{
		redis("SET key value [NX|XX] [GET] [EX s|PX ms|EXAT s|PXAT ms|KEEPTTL]", create, firstArg, redisSet, ""),
		redis("SETEX key seconds value", create, firstArg, inSeconds.set("setex"), ""),
		redis("PSETEX key milliseconds value", create, firstArg, inMillis.set("psetex"), ""),
		redis("GETDEL key", update, firstArg, getdel, ""),
		redis("APPEND key value", create, firstArg, appendValue, "Rewrites the whole value"),
		redis("MGET key [key ...]", read, everyArg, keys.getEach, ""),
		redis("MSET key value [key value ...]", create, everyOtherArg, mset, ""),
		redis("INCR key", create, firstArg, keys.incr, ""),
		redis("DECR key", create, firstArg, keys.decr, ""),
		redis("INCRBY key by", create, firstArg, keys.incr, ""),
		redis("DECRBY key by", create, firstArg, keys.decr, ""),
		redis("GETRANGE key start end", pointRead, firstArg, redisStartAndEnd.get, ""),
		redis("SUBSTR key start end", pointRead, firstArg, redisStartAndEnd.get, ""),
		redis("BITCOUNT key [start end [BYTE|BIT]]", pointRead, firstArg, redisBitcount, ""),
		redis("EXPIRE key seconds [NX|XX|GT|LT]", update, firstArg, inSeconds.expire("expire"), onlyStringsExpire),
		redis("PEXPIRE key milliseconds [NX|XX|GT|LT]", update, firstArg, inMillis.expire("pexpire"),
			onlyStringsExpire),
		redis("EXPIREAT key second [NX|XX|GT|LT]", update, firstArg, atSecond.expire("expireat"), onlyStringsExpire),
		redis("PEXPIREAT key millisecond [NX|XX|GT|LT]", update, firstArg, atMilli.expire("pexpireat"),
			onlyStringsExpire),
		redis("PERSIST key", update, firstArg, persist, ""),
		redis("TTL key", read, firstArg, inSeconds.ttl, ""),
		redis("PTTL key", read, firstArg, inMillis.ttl, ""),
	}
}
