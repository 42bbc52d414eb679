package daemon

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/event"
)

// salvage saves, as JSON lines, the writes that this node took as a master and
// that the COPY which b opens is about to undo. The source's history says
// exactly where the two parted.
func (n *Node) salvage(b binlog.Batch) error {
	s := n.store.State()
	if s.Dataset != b.Checkpoint.Dataset || s.OutboxBytes == 0 {
		return nil
	}
	from, shared := s.History.Fork(s.Position, b.History, b.Checkpoint.Position)
	if shared && from.Seq == s.Position.Seq {
		return nil
	}
	if !shared || from.Seq <= s.Oldest.Seq {
		if shared && from.Seq < s.Oldest.Seq {
			n.log.Warn("some unpublished changes have left the outbox, and cannot be saved", "changes", s.Oldest.Seq-from.Seq)
		}
		from = s.Oldest
	}
	// The name is the same at every try, so a crash leaves no second file.
	path := filepath.Join(n.config.Dir, fmt.Sprintf("unpublished-%v-%d.jsonl", s.Position.Epoch, s.Position.Seq))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return fmt.Errorf("cannot save this node's unpublished changes: %w", err)
	}
	out := bufio.NewWriter(file)
	saved, err := n.writeOwnChanges(out, from, s.Node)
	if err := errors.Join(err, out.Flush(), file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("cannot save this node's unpublished changes: %w", err)
	}
	if saved == 0 {
		return os.Remove(path)
	}
	n.log.Warn("the new master never got some of this node's writes; they are saved, and COPY undoes them here", "changes", saved, "file", path)
	return nil
}

func (n *Node) writeOwnChanges(out *bufio.Writer, from binlog.Position, self binlog.NodeID) (saved int, err error) {
	name := feedName(n.home())
	for {
		records, err := n.store.ReadLog(from, 1<<20)
		if err != nil || len(records) == 0 {
			return saved, err
		}
		for _, record := range records {
			c, err := binlog.ParseCommit(record)
			if err != nil {
				return saved, err
			}
			from = c.End
			if c.Node != self {
				continue
			}
			for _, change := range c.Changes {
				_, _ = out.Write(event.AppendChange(out.AvailableBuffer(), name, c, change)) // Flush reports it
				saved++
			}
		}
	}
}
