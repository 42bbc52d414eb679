package datacmd

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// hashCommands is the table of the commands on hashes.
func hashCommands() []Command { return slices.Concat(ssdbHashCommands(), redisHashCommands()) }

func ssdbHashCommands() []Command {
	const hash = binlog.Hash
	fields := &hashFields
	return []Command{
		both("hget name field", pointRead, firstArg, fields.get, "Returns the value"),
		ssdb("hset name field value", create, firstArg, fields.setPairs,
			"Sets the value; returns 1 if the field is new"),
		ssdb("hdel name field", update, firstArg, fields.delete, "Deletes the field; returns 1 if it existed"),
		both("hexists name field", pointRead, firstArg, fields.exists, "Returns 1 if the field exists, or 0"),
		ssdb("hincr name field [by]", create, firstArg, fields.incr, "Adds 1 or `by`; returns the new value"),
		ssdb("hdecr name field [by]", create, firstArg, fields.decr, "Subtracts 1 or `by`; returns the new value"),
		ssdb("hsize name", pointRead, firstArg, containerSize(hash), "Returns the number of fields"),
		ssdb("hclear name", bulkDelete, firstArg, clearContainer(hash), "Deletes every field; returns their number"),
		both("hgetall name", read, firstArg, listHash(namesAndValues),
			"Returns all fields and values, sorted by field"),
		ssdb("hscan name start end limit", read, firstArg, fields.listRange(scanHash, namesAndValues, forward),
			"Returns the fields and values in a range"),
		ssdb("hrscan name start end limit", read, firstArg, fields.listRange(scanHash, namesAndValues, backward),
			"Like `hscan`, in reverse order"),
		ssdb("hkeys name start end limit", read, firstArg, fields.listRange(scanHash, namesOnly, forward),
			"Returns the fields in a range"),
		ssdb("hvals name start end limit", read, firstArg, fields.listRange(scanHash, valuesOnly, forward),
			"Returns the values of the fields in a range"),
		ssdb("hlist start end limit", read, wholeKeyspace, listContainers(hash, forward),
			"Returns the names of the hashes in a range"),
		ssdb("hrlist start end limit", read, wholeKeyspace, listContainers(hash, backward),
			"Like `hlist`, in reverse order"),
		ssdb("multi_hget name field [field ...]", read, firstArg, fields.getExisting,
			"Returns each field that exists, with its value"),
		ssdb("multi_hexists name field [field ...]", read, firstArg, fields.existsEach,
			"Returns each field, with 1 or 0"),
		ssdb("multi_hsize name [name ...]", read, everyArg, containerSizes(hash), "Returns each name, with its size"),
		ssdb("multi_hset name field value [field value ...]", create, firstArg, fields.setPairs,
			"Sets the values; returns the number of new fields"),
		ssdb("multi_hdel name field [field ...]", update, firstArg, fields.delete,
			"Deletes the fields; returns the number that existed"),
		ssdb("hfix name", pointRead, firstArg, containerSize(hash),
			"Returns the size. Sizes are written atomically with the rows, so there is nothing to repair"),
	}
}

func redisHashCommands() []Command {
	fields := &hashFields
	return []Command{
		redis("HSET name field value [field value ...]", create, firstArg, fields.setPairs, ""),
		redis("HMSET name field value [field value ...]", create, firstArg, hmset, ""),
		redis("HSETNX name field value", create, firstArg, fields.setIfAbsent, ""),
		redis("HMGET name field [field ...]", read, firstArg, fields.getEach, ""),
		redis("HDEL name field [field ...]", update, firstArg, fields.delete, ""),
		redis("HINCRBY name field by", create, firstArg, fields.incr, ""),
		redis("HLEN name", pointRead, firstArg, containerSize(binlog.Hash), ""),
		redis("HSTRLEN name field", pointRead, firstArg, fields.valueLength, ""),
		redis("HKEYS name", read, firstArg, listHash(namesOnly), ""),
		redis("HVALS name", read, firstArg, listHash(valuesOnly), ""),
		redis("HSCAN name cursor [MATCH pattern] [COUNT n]", read, firstArg, redisHscan, ""),
	}
}
