package datacmd

import (
	"bytes"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// defaultScanCount is the number of names that a page looks at without COUNT.
	defaultScanCount = 10
	// maxPageBytes is the memory at which a page ends, whatever its COUNT.
	maxPageBytes = 1 << 20
	// itemOverhead is the memory that an item takes in addition to its bytes.
	itemOverhead = 24
	// smallContainer is the size up to which HSCAN and ZSCAN ignore COUNT and return
	// the whole container, as Redis does.
	smallContainer = 128
)

// A scanPage collects the result of one call of Redis's SCAN, HSCAN or ZSCAN. The
// reply begins with the next cursor, which is known only when the page is
// complete, so the items cannot be streamed.
//
// A handler calls openScanPage, passes the rows in remaining to add, and then
// calls reply.
type scanPage struct {
	context *Context
	// scanPosition is at first where the page begins. Once the page is full, it is
	// where the next page begins.
	scanPosition
	// resumed says that the scan continues after scanPosition.after.
	resumed bool

	pattern  []byte // The argument of MATCH.
	typeName []byte // The argument of TYPE, or nil.
	left     int64  // The number of names that the page may still look at.

	items [][]byte
	bytes int // The memory of items.
}

// The values of openScanPage's allowType.
const (
	withTypeOption    = true
	withoutTypeOption = false
)

// openScanPage parses the arguments "cursor [MATCH pattern] [COUNT n] [TYPE type]".
// scanID identifies the command and its key.
func (c *Context) openScanPage(scanID string, args [][]byte, allowType bool) (*scanPage, error) {
	cursor, valid := parseCursor(args[0])
	if !valid {
		return nil, reply.BadRequestf("invalid cursor")
	}

	page := &scanPage{
		context:      c,
		scanPosition: scanPosition{scanID: scanID},
		resumed:      cursor != 0,
		pattern:      matchAll,
		left:         defaultScanCount,
	}
	for options := args[1:]; len(options) > 0; options = options[2:] {
		if len(options) == 1 {
			return nil, reply.ErrSyntax
		}
		if err := page.setOption(options[0], options[1], allowType); err != nil {
			return nil, err
		}
	}

	if page.resumed {
		position, found := c.Cursors.load(cursor)
		if !found || position.scanID != scanID {
			return nil, reply.BadRequestf(
				"invalid cursor: it is from another scan, node or run, or too old; start again from 0")
		}
		page.scanPosition = position
	}
	return page, nil
}

func (p *scanPage) setOption(option, value []byte, allowType bool) error {
	switch {
	case spec.IsWord(option, "match"):
		p.pattern = value
		return checkPattern(value)
	case spec.IsWord(option, "type") && allowType:
		p.typeName = value
		return nil
	case spec.IsWord(option, "count"):
		count, err := p.context.Family.ParseInt(value)
		if err != nil {
			return err
		}
		if count < 1 {
			return reply.ErrSyntax
		}
		p.left = count
		return nil
	}
	return reply.ErrSyntax
}

// remaining returns the range of the names that the scan has yet to look at.
func (p *scanPage) remaining() engine.Range {
	r := patternRange(p.pattern)
	from := engine.Above([]byte(p.after))
	if p.resumed && bytes.Compare(from, r.From) > 0 {
		r.From = from
	}
	return r
}

// add looks at one name, which is the first of items, and keeps all the items if
// it matches the pattern. It reports whether the scan should go on.
func (p *scanPage) add(items ...[]byte) bool {
	name := items[0]
	if p.context.match(p.pattern, name) {
		meter := p.context.Meter
		for _, item := range items {
			p.bytes += itemOverhead + len(item)
			if meter != nil && !meter.Reserve(p.bytes) {
				return false
			}
			p.items = append(p.items, bytes.Clone(item))
		}
	}

	p.left--
	if p.isFull() {
		p.after = string(name)
		return false
	}
	return true
}

// addRow is add for a container's field and its value.
func (p *scanPage) addRow(row binlog.Row) bool { return p.add(row.Key.Field(), row.Visible()) }

func (p *scanPage) isFull() bool { return p.left <= 0 || p.bytes >= maxPageBytes }

// reply answers with the next cursor and the items. A page that is not full has
// reached the end of the scan, which the cursor 0 says.
func (p *scanPage) reply() error {
	c := p.context
	if c.Meter != nil && c.Meter.Err() != nil {
		return c.Meter.Err() // The page was cut short, and must not pass for the last one.
	}
	var next uint64
	if p.isFull() {
		next = c.Cursors.save(p.scanPosition)
	}

	c.Reply.Array(2)
	c.Reply.Bulk(strconv.AppendUint(nil, next, 10))
	c.Reply.Array(len(p.items))
	for _, item := range p.items {
		c.Reply.Bulk(item)
	}
	return nil
}
