package datacmd

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A Context is everything that a data command works with, apart from its
// arguments. One Context serves one command at a time. Reuse it for a client's
// next command, so that running one allocates nothing.
type Context struct {
	// View is what the command reads. For a write it is the View of Tx.
	View *engine.View
	// Tx is what the command writes to. It is nil outside a write.
	Tx *engine.Tx
	// Reply receives the command's result.
	Reply reply.Writer
	// Family is either spec.SSDB or spec.Redis. It decides whose rules apply where
	// the two differ, as they do on whether "01" is a number.
	Family spec.Family
	// Meter limits what the command uses outside the store. If it is nil, there is
	// no limit.
	Meter Meter
	// Cursors keeps the cursors of SCAN, HSCAN and ZSCAN.
	Cursors *Cursors
	// Progress is the state of a command that has returned ErrUnfinished. A caller
	// that rolls back a step must put back the earlier value, and one that abandons
	// the command must set it to zero.
	Progress Progress

	// keyBuffer is reused for the Key of each plain key.
	keyBuffer binlog.Key
}

// A Meter accounts for the time and memory that a command uses outside the store.
// What it uses inside the store is metered by the View.
type Meter interface {
	// AddWork counts work that took about as long as that many steps of a scan.
	AddWork(steps int)
	// Reserve waits until the command may hold this many bytes in total, and
	// reports whether it may go on.
	Reserve(bytes int) bool
	// Err returns why the Meter has stopped the command, or nil.
	Err() error
}

// Trim frees the Context's buffer if it is larger than limit bytes.
func (c *Context) Trim(limit int) {
	if cap(c.keyBuffer) > limit {
		c.keyBuffer = nil
	}
}

// canContinue reports whether a command that gives a long reply should go on. It
// should not once the reply cannot be delivered or a read has failed.
func (c *Context) canContinue() bool { return c.Reply.Err() == nil && c.View.Err() == nil }

func (c *Context) isRedis() bool { return c.Family == spec.Redis }

// replyOK is the handler of a command that has nothing to do.
func replyOK(c *Context, _ [][]byte) error {
	c.Reply.OK()
	return nil
}
