package datacmd

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// queueCommands is the table of the commands on queues, which Redis calls lists.
func queueCommands() []Command { return slices.Concat(ssdbQueueCommands(), redisQueueCommands()) }

func ssdbQueueCommands() []Command {
	const queue = binlog.Queue
	return []Command{
		ssdb("qpush_back name item [item ...]", create, firstArg, back.push,
			"Adds items at the back; returns the new size"),
		ssdb("qpush_front name item [item ...]", create, firstArg, front.push,
			"Adds items at the front; returns the new size"),
		ssdb("qpush name item [item ...]", create, firstArg, back.push, "Another name for `qpush_back`"),
		ssdb("qpop_front name [limit]", update, firstArg, front.ssdbPop,
			"Deletes items at the front; returns them. An empty queue gives `not_found` only if the limit is 1"),
		ssdb("qpop_back name [limit]", update, firstArg, back.ssdbPop, "Like `qpop_front`, at the back"),
		ssdb("qpop name [limit]", update, firstArg, front.ssdbPop, "Another name for `qpop_front`"),
		ssdb("qtrim_front name [limit]", bulkDelete, firstArg, front.qtrim,
			"Deletes items at the front; returns their number"),
		ssdb("qtrim_back name [limit]", bulkDelete, firstArg, back.qtrim, "Like `qtrim_front`, at the back"),
		ssdb("qfront name", read, firstArg, front.peek, "Returns the first item"),
		ssdb("qback name", read, firstArg, back.peek, "Returns the last item"),
		ssdb("qget name index", read, firstArg, qget, "Returns the item at an index"),
		ssdb("qset name index item", update, firstArg, qset, "Replaces the item at an index"),
		ssdb("qslice name start stop", read, firstArg, listSlice(ssdbWindow),
			"Returns the items from `start` to `stop`"),
		ssdb("qrange name offset limit", read, firstArg, qrange, "Like `qslice` from `offset` to `offset + limit - 1`"),
		ssdb("qsize name", pointRead, firstArg, containerSize(queue), "Returns the number of items"),
		ssdb("qclear name", bulkDelete, firstArg, clearContainer(queue), "Deletes every item; returns their number"),
		ssdb("qlist start end limit", read, wholeKeyspace, listContainers(queue, forward),
			"Returns the names of the queues in a range"),
		ssdb("qrlist start end limit", read, wholeKeyspace, listContainers(queue, backward),
			"Like `qlist`, in reverse order"),
		ssdb("qfix name", spec.NoFlags, firstArg, replyOK, "Does nothing, since there is nothing to repair"),
	}
}

func redisQueueCommands() []Command {
	return []Command{
		redis("LPUSH name item [item ...]", create, firstArg, front.push, ""),
		redis("RPUSH name item [item ...]", create, firstArg, back.push, ""),
		redis("LPOP name [count]", update, firstArg, front.redisPop, ""),
		redis("RPOP name [count]", update, firstArg, back.redisPop, ""),
		redis("LLEN name", pointRead, firstArg, containerSize(binlog.Queue), ""),
		redis("LINDEX name index", read, firstArg, qget, ""),
		redis("LSET name index item", update, firstArg, lset, ""),
		redis("LRANGE name start stop", read, firstArg, listSlice(redisWindow), ""),
		redis("LTRIM name start stop", update, firstArg, ltrim, "Deletes at most 1,048,576 items"),
	}
}
