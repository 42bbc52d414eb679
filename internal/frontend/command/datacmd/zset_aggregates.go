package datacmd

import (
	"fmt"
	"math/big"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has the commands that compute one number from a sorted set: a rank,
// a count, a sum or a mean.

// zrank answers with a member's rank, counted from this end.
//
// There is no index by rank, so it has to count members. It counts those before
// and those after the member in turn, up to a limit that grows with each round.
// The cost thus depends on the distance to the nearer end, and not on the set's size.
func (e end) zrank(c *Context, args [][]byte) error {
	const (
		firstLimit  = 64
		limitGrowth = 8
	)
	name := args[0]
	member := args[1]
	score, exists := c.scoreOf(name, member)
	if !exists {
		c.Reply.Null()
		return nil
	}

	bound := engine.ScoreBound(score, member)
	before := engine.Range{Below: bound}
	after := engine.Range{From: engine.Above(bound)}
	if e == back {
		before, after = after, before
	}

	size := c.View.Size(binlog.ZSet, name)
	for limit := int64(firstLimit); ; limit *= limitGrowth {
		if count := c.countMembers(name, before, limit); count < limit {
			c.Reply.Int(count)
			return nil
		}
		if count := c.countMembers(name, after, limit); count < limit {
			c.Reply.Int(size - 1 - count)
			return nil
		}
	}
}

func zcount(c *Context, args [][]byte) error {
	selected, err := c.parseScoreRange(args[1], args[2])
	if err != nil {
		return err
	}

	selectsAll := selected.From == nil && selected.Below == nil && selected.count > 0
	if selectsAll {
		c.Reply.Int(c.View.Size(binlog.ZSet, args[0]))
	} else {
		c.Reply.Int(c.countMembers(args[0], selected.Range, selected.count))
	}
	return nil
}

// sumScores returns the sum and the number of the scores that the arguments "name
// min max" select. The sum may not fit in 64 bits.
func (c *Context) sumScores(args [][]byte) (sum *big.Int, count int64, err error) {
	selected, err := c.parseScoreRange(args[1], args[2])
	if err != nil {
		return nil, 0, err
	}

	sum = new(big.Int)
	term := new(big.Int)
	selected.each(c, args[0], func(_ []byte, score int64) {
		sum.Add(sum, term.SetInt64(score))
		count++
	})
	return sum, count, nil
}

func zsum(c *Context, args [][]byte) error {
	sum, _, err := c.sumScores(args)
	if err != nil {
		return err
	}
	if !sum.IsInt64() {
		return fmt.Errorf("the sum, %v, would overflow 64 bits", sum)
	}
	c.Reply.Int(sum.Int64())
	return nil
}

// zavg answers with the mean as text, in the way that SSDB prints it.
func zavg(c *Context, args [][]byte) error {
	const decimals = 6
	sum, count, err := c.sumScores(args)
	if err != nil {
		return err
	}
	if count == 0 {
		c.Reply.Bulk([]byte("-nan")) // SSDB divides 0 by 0 and prints the result.
		return nil
	}

	total, _ := sum.Float64()
	c.Reply.Bulk(strconv.AppendFloat(nil, total/float64(count), 'f', decimals, 64))
	return nil
}
