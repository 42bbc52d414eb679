package sinktest

import (
	"math/rand/v2"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// randomWork is the case that mixes commits, batches, gaps and restarts at random. Its
// seed is fixed, so a failure repeats.
func randomWork(h *harness, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	change := func() binlog.Change { return randomChange(random, h.source.mirrored) }

	const steps = 200
	for range steps {
		switch roll := random.IntN(40); {
		case roll == 0:
			h.source.causeGap()
		case roll == 1:
			h.source.openEpoch()
		case roll == 2:
			h.restartTarget()
		case roll < 5:
			h.syncAndCheck()
		case roll < 18:
			h.deliver(random.IntN(8))
		default:
			h.source.commit(change(), change(), change())
		}
	}
}

func randomChange(random *rand.Rand, mirrored bool) binlog.Change {
	// There are few keys, so that changes often hit the same row.
	const containersPerType, rowsPerContainer = 3, 8
	container := random.IntN(containersPerType)
	row := random.IntN(rowsPerContainer)
	types := rowtype.All[binlog.Type]()
	key := numberedKey(types[random.IntN(len(types))], container, row)
	value := strconv.Itoa(random.IntN(5))

	rowType := rowtype.Of(key.Type())
	switch roll := random.IntN(10); {
	case roll < 4:
		return del(key)
	case roll == 4 && rowType.CanExpire:
		return withDeadline(put(key, value))
	case roll == 5 && mirrored && rowType.CanIncrement:
		return mirroredIncrement(key, int64(row))
	default:
		return put(key, value)
	}
}

// numberedKey returns the key of a row of any type. The names of each type begin with a
// letter of their own, so that no name has two types.
func numberedKey(t binlog.Type, container, row int) binlog.Key {
	switch t {
	case binlog.KV:
		return plainKey("k" + strconv.Itoa(row))
	case binlog.Hash:
		return hashField("h"+strconv.Itoa(container), strconv.Itoa(row))
	case binlog.ZSet:
		return zsetMember("z"+strconv.Itoa(container), strconv.Itoa(row))
	case binlog.Queue:
		return queueItem("q"+strconv.Itoa(container), uint64(row))
	}
	panic("sinktest: no key for the row type " + t.String())
}
