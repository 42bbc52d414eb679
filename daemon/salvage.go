package daemon

import (
	"bufio"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/event"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// salvageReadSize is how many bytes of the outbox are read at a time.
const salvageReadSize = 1 << 20

// salvager saves the writes that a former master took but never published. When such a node
// becomes a replica, a COPY from the new master undoes those writes. They are first written
// to a file in the data folder, as JSON lines, so that an operator can send them again.
type salvager struct {
	store *engine.Engine
	dir   string
	// feed is the name of the home feed, which each line holds.
	feed string
	log  *slog.Logger
}

// saveUnpublished is called with the first batch of a COPY, before that is applied. The batch
// has the source's history, which shows exactly where this store's history forked from it.
func (s salvager) saveUnpublished(first binlog.Batch) error {
	state := s.store.State()
	if state.Dataset != first.Checkpoint.Dataset || state.OutboxBytes == 0 {
		return nil
	}

	from, shared := state.History.Fork(state.Position, first.History, first.Checkpoint.Position)
	if shared && from.Seq == state.Position.Seq {
		return nil // The source has all that this store has.
	}
	if shared && from.Seq < state.Oldest.Seq {
		s.log.Warn("some unpublished changes have left the outbox, and cannot be saved", "changes", state.Oldest.Seq-from.Seq)
	}
	if !shared || from.Seq <= state.Oldest.Seq {
		from = state.Oldest
	}

	// The name is the same at every attempt, so a crash does not leave a second file.
	path := filepath.Join(s.dir, fmt.Sprintf("unpublished-%v-%d.jsonl", state.Position.Epoch, state.Position.Seq))
	saved, err := s.writeFile(path, from, state.Node)
	if err != nil {
		return fmt.Errorf("cannot save this node's unpublished changes: %w", err)
	}
	if saved == 0 {
		return os.Remove(path)
	}
	s.log.Warn("the new master never got some of this node's writes; they are saved, and COPY undoes them here",
		"changes", saved, "file", path)
	return nil
}

func (s salvager) writeFile(path string, from binlog.Position, self binlog.NodeID) (saved int, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	out := bufio.NewWriter(file)
	saved, err = s.writeChanges(out, from, self)
	return saved, errors.Join(err, out.Flush(), file.Sync(), file.Close())
}

// writeChanges writes the changes after from that the node self has made, and counts them.
// The outbox may also hold commits of other nodes, which are skipped.
func (s salvager) writeChanges(out *bufio.Writer, from binlog.Position, self binlog.NodeID) (saved int, err error) {
	for {
		records, err := s.store.ReadLog(from, salvageReadSize)
		if err != nil || len(records) == 0 {
			return saved, err
		}
		for _, record := range records {
			commit, err := binlog.ParseCommit(record)
			if err != nil {
				return saved, err
			}
			from = commit.End
			if commit.Node != self {
				continue
			}
			for _, change := range commit.Changes {
				line := event.AppendChange(out.AvailableBuffer(), s.feed, commit, change)
				_, _ = out.Write(line) // Flush reports a failure.
				saved++
			}
		}
	}
}
