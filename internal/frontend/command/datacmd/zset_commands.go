package datacmd

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// zsetCommands is the table of the commands on sorted sets.
func zsetCommands() []Command { return slices.Concat(ssdbZSetCommands(), redisZSetCommands()) }

// zsetMembers gives sorted sets the handlers in keyed.go.
var zsetMembers = keyedType{rowType: binlog.ZSet, rowKey: binlog.ZSetKey, errNotInteger: engine.ErrNotInteger}

func ssdbZSetCommands() []Command {
	const zset = binlog.ZSet
	members := &zsetMembers
	return []Command{
		ssdb("zget name member", pointRead, firstArg, members.get, "Returns the score"),
		ssdb("zset name member score", create, firstArg, members.setPairs,
			"Sets the score; returns 1 if the member is new"),
		ssdb("zdel name member", update, firstArg, members.delete, "Deletes the member; returns 1 if it existed"),
		ssdb("zexists name member", pointRead, firstArg, members.exists, "Returns 1 if the member exists, or 0"),
		ssdb("zincr name member [by]", create, firstArg, members.incr, "Adds 1 or `by`; returns the new score"),
		ssdb("zdecr name member [by]", create, firstArg, members.decr, "Subtracts 1 or `by`; returns the new score"),
		ssdb("zsize name", pointRead, firstArg, containerSize(zset), "Returns the number of members"),
		ssdb("zclear name", bulkDelete, firstArg, clearContainer(zset), "Deletes every member; returns their number"),
		both("zrank name member", read, firstArg, front.zrank, "Returns the rank, where the lowest score has rank 0"),
		ssdb("zrrank name member", read, firstArg, back.zrank, "Like `zrank`, counting from the highest score"),
		ssdb("zrange name offset limit", read, firstArg, front.ssdbZrange, "Returns members and scores by rank"),
		ssdb("zrrange name offset limit", read, firstArg, back.ssdbZrange,
			"Like `zrange`, counting from the highest score"),
		ssdb("zscan name member min max [offset] limit", read, firstArg, ssdbZscan(namesAndValues, forward),
			"Returns members and scores, starting after `member` at score `min`, or at its own score if `min` is empty"),
		ssdb("zrscan name member max min [offset] limit", read, firstArg, ssdbZscan(namesAndValues, backward),
			"Like `zscan`, in reverse order"),
		ssdb("zkeys name member min max limit", read, firstArg, ssdbZscan(namesOnly, forward),
			"Like `zscan`, without the scores"),
		both("zcount name min max", read, firstArg, zcount, "Counts the members with a score in the range"),
		ssdb("zsum name min max", read, firstArg, zsum, "Returns the sum of the scores in the range"),
		ssdb("zavg name min max", read, firstArg, zavg,
			"Returns the mean of the scores in the range, or `-nan` if there are none"),
		both("zremrangebyscore name min max", bulkDelete, firstArg, deleteSelection(selectScoresToDelete),
			"Deletes members by score; returns their number"),
		both("zremrangebyrank name start stop", bulkDelete, firstArg, deleteSelection(selectRanksToDelete),
			"Deletes members by rank; returns their number"),
		ssdb("zpop_front name limit", update, firstArg, front.zpop,
			"Deletes the members with the lowest scores; returns them with their scores"),
		ssdb("zpop_back name limit", update, firstArg, back.zpop, "Like `zpop_front`, for the highest scores"),
		ssdb("zlist start end limit", read, wholeKeyspace, listContainers(zset, forward),
			"Returns the names of the sorted sets in a range"),
		ssdb("zrlist start end limit", read, wholeKeyspace, listContainers(zset, backward),
			"Like `zlist`, in reverse order"),
		ssdb("multi_zget name member [member ...]", read, firstArg, members.getExisting,
			"Returns each member that exists, with its score"),
		ssdb("multi_zexists name member [member ...]", read, firstArg, members.existsEach,
			"Returns each member, with 1 or 0"),
		ssdb("multi_zsize name [name ...]", read, everyArg, containerSizes(zset), "Returns each name, with its size"),
		ssdb("multi_zset name member score [member score ...]", create, firstArg, members.setPairs,
			"Sets the scores; returns the number of new members"),
		ssdb("multi_zdel name member [member ...]", update, firstArg, members.delete,
			"Deletes the members; returns the number that existed"),
		ssdb("zfix name", pointRead, firstArg, containerSize(zset), "Returns the size. There is nothing to repair"),
	}
}

func redisZSetCommands() []Command {
	const integerScores = "Scores are 64-bit integers"
	members := &zsetMembers
	return []Command{
		redis("ZADD name [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]", create, firstArg, zadd,
			integerScores),
		redis("ZINCRBY name by member", create, firstArg, zincrby, integerScores),
		redis("ZREM name member [member ...]", update, firstArg, members.delete, ""),
		redis("ZSCORE name member", pointRead, firstArg, members.get, ""),
		redis("ZMSCORE name member [member ...]", read, firstArg, members.getEach, ""),
		redis("ZCARD name", pointRead, firstArg, containerSize(binlog.ZSet), ""),
		redis("ZREVRANK name member", read, firstArg, back.zrank, ""),
		redis("ZRANGE name start stop [BYSCORE] [REV] [LIMIT offset n] [WITHSCORES]", read, firstArg,
			zrangeOptions{}.run, "BYLEX is not supported"),
		redis("ZREVRANGE name start stop [WITHSCORES]", read, firstArg,
			zrangeOptions{legacy: true, reverse: true}.run, ""),
		redis("ZRANGEBYSCORE name min max [WITHSCORES] [LIMIT offset n]", read, firstArg,
			zrangeOptions{legacy: true, byScore: true}.run, ""),
		redis("ZREVRANGEBYSCORE name max min [WITHSCORES] [LIMIT offset n]", read, firstArg,
			zrangeOptions{legacy: true, byScore: true, reverse: true}.run, ""),
		redis("ZPOPMIN name [count]", update, firstArg, front.zpop, ""),
		redis("ZPOPMAX name [count]", update, firstArg, back.zpop, ""),
		redis("ZSCAN name cursor [MATCH pattern] [COUNT n]", read, firstArg, redisZscan, ""),
	}
}
