package datacmd

import (
	"errors"
	"math"
	"strconv"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
)

// This file parses the numeric arguments that the commands of several types take.

// unlimited is the count of a request that sets no limit.
const unlimited = math.MaxInt64

var errNegativeCount = reply.BadRequestf("value is out of range, must be positive")

// parseIntPair parses args[i] and args[i+1]. If the first is absent it is 0, and
// if the second is absent it is fallback.
func (c *Context) parseIntPair(args [][]byte, i int, fallback int64) (first, second int64, err error) {
	first, err = c.Family.OptionalInt(args, i, 0)
	if err != nil {
		return 0, 0, err
	}
	second, err = c.Family.OptionalInt(args, i+1, fallback)
	return first, second, err
}

// parseLimit parses one of SSDB's limits or offsets. SSDB reads them as unsigned,
// so a negative one means no limit. Clients also send the largest uint64 for that.
func parseLimit(arg []byte) (int64, error) {
	n, err := strconv.ParseInt(string(arg), 10, 64)
	switch {
	case n < 0 || errors.Is(err, strconv.ErrRange):
		return unlimited, nil
	case err != nil:
		return 0, reply.ErrNotInteger
	}
	return n, nil
}

// optionalLimit parses args[i] as parseLimit does. If it is absent, the limit is 1.
func optionalLimit(args [][]byte, i int) (int64, error) {
	if i >= len(args) {
		return 1, nil
	}
	return parseLimit(args[i])
}
