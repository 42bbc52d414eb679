package datacmd

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A command that may delete any number of rows works in steps. Each step is one
// short write, so that other clients' writes can run between two steps.

const (
	// stepRows is the number of rows that one step may delete.
	stepRows = 1024
	// stepRowBytes makes large rows count for more: a row counts once, and once
	// again for every stepRowBytes in it.
	stepRowBytes = 4 << 10
)

// ErrUnfinished is returned by a command with the flag spec.MultiStep that has
// finished a step and needs another. It has given no reply yet. The caller may
// commit what the step wrote before it runs the command again.
var ErrUnfinished = errors.New("more steps are needed")

// Progress is the state that a command keeps from one step to the next. It is zero
// before the first step.
type Progress struct {
	// budget is the number of rows that the current step may still delete.
	budget int64
	// started says that the first step has set left and remaining from the arguments.
	started bool
	// deleted is the count for the reply: of rows, or for DEL of names.
	deleted int64
	// left is the number of rows that are still to be deleted.
	left int64
	// remaining is the range that is still to be visited.
	remaining engine.Range
	// lastSize is the size of the container at the end of the last step.
	lastSize int64

	// nameIndex is the argument that DEL is working on.
	nameIndex int
	// nameExisted says that DEL has deleted something under that name.
	nameExisted bool
}

// charge takes a row of this many bytes from the step's budget, and reports
// whether the step may delete another.
func (p *Progress) charge(rowBytes int) bool {
	p.budget -= 1 + int64(rowBytes/stepRowBytes)
	return p.budget > 0
}

// countDeleted records that a step has deleted this many rows.
func (p *Progress) countDeleted(rows int64) {
	p.deleted += rows
	p.left -= rows
}

// endStep answers with the count if the command is done, and otherwise asks for
// another step.
func (c *Context) endStep(done bool) error {
	if !done {
		return ErrUnfinished
	}
	c.Reply.Int(c.Progress.deleted)
	return nil
}
