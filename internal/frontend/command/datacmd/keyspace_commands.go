package datacmd

import (
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// keyspaceCommands is the table of the commands that work on every row type.
func keyspaceCommands() []Command {
	return []Command{
		ssdb("flushdb", bulkDelete, wholeKeyspace, flushdb, "Deletes all data, on replicas too"),

		redis("DEL name [name ...]", bulkDelete, everyArg, redisDel, "Deletes the name from every type that has it"),
		redis("UNLINK name [name ...]", bulkDelete, everyArg, redisDel, "Another name for `DEL`"),
		redis("EXISTS name [name ...]", read, everyArg, redisExists, ""),
		redis("TYPE name", read, firstArg, redisType,
			"If several types have the name, returns the first of: "+strings.Join(redisTypeNames(), ", ")),
		redis("KEYS pattern", read, wholeKeyspace, redisKeys, "Reads only the names with the pattern's literal prefix"),
		redis("SCAN cursor [MATCH pattern] [COUNT n] [TYPE type]", read, wholeKeyspace, redisScan,
			"Uses the prefix as `KEYS` does. A cursor is valid only on the node that returned it"),
		redis("DBSIZE", read, wholeKeyspace, redisDBSize, "Reads every name to count them"),
		redis("FLUSHDB [SYNC|ASYNC]", bulkDelete, wholeKeyspace, flushdb, "Always synchronous"),
		redis("FLUSHALL [SYNC|ASYNC]", bulkDelete, wholeKeyspace, flushdb, "Another name for `FLUSHDB`"),
	}
}

func redisTypeNames() []string {
	var names []string
	for _, t := range allTypes {
		names = append(names, rowtype.Of(t).RedisName)
	}
	return names
}
