package datacmd

import (
	"math/bits"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// This file has the commands on a part of a plain key's value: single bits, and
// ranges of bytes or bits.

// parseBitOffset returns the index of the byte that holds a bit, and the bit's
// mask. Offset 0 is the highest bit of the first byte.
func (c *Context) parseBitOffset(arg []byte) (index int64, mask byte, err error) {
	offset, err := c.Family.ParseInt(arg)
	if err != nil || offset < 0 {
		return 0, 0, reply.BadRequestf("bit offset is not an integer or out of range")
	}
	return offset / 8, 0x80 >> (offset % 8), nil
}

func getbit(c *Context, args [][]byte) error {
	index, mask, err := c.parseBitOffset(args[1])
	if err != nil {
		return err
	}
	value, _ := c.View.Value(c.plainKey(args[0]))
	reply.Bool(c.Reply, index < int64(len(value)) && value[index]&mask != 0)
	return nil
}

func setbit(c *Context, args [][]byte) error {
	index, mask, err := c.parseBitOffset(args[1])
	if err != nil {
		return err
	}
	key := c.plainKey(args[0])
	old, _ := c.View.Value(key)
	if err := checkGrowth(old, index+1); err != nil {
		return reply.BadRequestf("bit offset is out of range: %v", err)
	}
	setToOne := spec.IsWord(args[2], "1")
	if !setToOne && !spec.IsWord(args[2], "0") {
		return reply.BadRequestf("bit is not an integer or out of range")
	}

	// A short request can make a huge value, so ask the Tx before allocating it.
	size := max(len(old), int(index)+1)
	if !c.Tx.MayLog(size) {
		return c.Tx.Err()
	}
	value := make([]byte, size)
	copy(value, old)

	reply.Bool(c.Reply, value[index]&mask != 0)
	value[index] &^= mask
	if setToOne {
		value[index] |= mask
	}
	c.Tx.Set(key, value)
	return nil
}

// A byteRangeSyntax says how a command's two optional numbers select bytes of a value.
type byteRangeSyntax struct {
	window windowFunc
	// defaultSecond is the second number if the request leaves it out.
	defaultSecond int64
}

var (
	ssdbStartAndSize = byteRangeSyntax{window: substrWindow, defaultSecond: unlimited}
	ssdbStartAndEnd  = byteRangeSyntax{window: ssdbWindow, defaultSecond: -1}
	redisStartAndEnd = byteRangeSyntax{window: getrangeWindow, defaultSecond: -1}
)

// substrWindow is count bytes from start on, as in SSDB's substr. A negative count
// leaves out that many bytes at the end.
func substrWindow(start, count, length int64) window {
	rest := ssdbWindow(start, -1, length)
	if count < 0 {
		count = max(rest.count+count, 0)
	}
	return window{offset: rest.offset, count: min(rest.count, count)}
}

// getrangeWindow is the bytes from start to end, as in Redis's GETRANGE. It differs
// from redisWindow in that an end before the first byte means the first byte.
func getrangeWindow(start, end, length int64) window {
	if start < 0 && end < start {
		return window{}
	}
	return redisWindow(start, max(end, -length), length)
}

// selectBytes returns the bytes that the arguments "key [first [second]]" select.
func (s byteRangeSyntax) selectBytes(c *Context, args [][]byte) ([]byte, error) {
	first, second, err := c.parseIntPair(args, 1, s.defaultSecond)
	if err != nil {
		return nil, err
	}
	value, _ := c.View.Value(c.plainKey(args[0]))
	selected := s.window(first, second, int64(len(value)))
	return value[selected.offset : selected.offset+selected.count], nil
}

// get answers with the selected bytes.
func (s byteRangeSyntax) get(c *Context, args [][]byte) error {
	selected, err := s.selectBytes(c, args)
	if err != nil {
		return err
	}
	c.Reply.Bulk(selected)
	return nil
}

// countBits answers with the number of set bits in the selected bytes.
func (s byteRangeSyntax) countBits(c *Context, args [][]byte) error {
	selected, err := s.selectBytes(c, args)
	if err != nil {
		return err
	}
	c.Reply.Int(countOnes(selected))
	return nil
}

func countOnes(data []byte) int64 {
	var ones int64
	for _, b := range data {
		ones += int64(bits.OnesCount8(b))
	}
	return ones
}

func redisBitcount(c *Context, args [][]byte) error {
	hasUnit := len(args) == 4
	switch {
	case len(args) == 1, len(args) == 3, hasUnit && spec.IsWord(args[3], "byte"):
		return redisStartAndEnd.countBits(c, args)
	case hasUnit && spec.IsWord(args[3], "bit"):
		return countBitRange(c, args)
	}
	return reply.ErrSyntax
}

// countBitRange is BITCOUNT with a range that is given in bits.
func countBitRange(c *Context, args [][]byte) error {
	start, end, err := c.parseIntPair(args, 1, -1)
	if err != nil {
		return err
	}
	value, _ := c.View.Value(c.plainKey(args[0]))
	selected := getrangeWindow(start, end, 8*int64(len(value)))
	if selected.count == 0 {
		c.Reply.Int(0)
		return nil
	}

	// Count whole bytes, and subtract the bits of the first and the last byte that
	// are outside the range.
	first := selected.offset
	last := selected.last()
	bitsBefore := value[first/8] >> (8 - first%8)
	bitsAfter := value[last/8] << (1 + last%8)
	c.Reply.Int(countOnes(value[first/8:last/8+1]) - countOnes([]byte{bitsBefore, bitsAfter}))
	return nil
}
