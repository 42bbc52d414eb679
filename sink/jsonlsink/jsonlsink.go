// Package jsonlsink is a sink.Target that writes a feed as JSON lines, one event per
// line, in order and at least once. It is the target of the tail command.
// docs/reference/events.md describes the events.
//
// Give the result of [New] to sink.New. With a [Config.CheckpointFile], a later run
// continues where this one stopped.
//
// This is the smallest of the ready-made targets, so it is a good model for a new one.
// Package sinktest lists the steps for adding a target.
package jsonlsink

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/event"
)

// maxReusedBuffer is the largest buffer of lines that is kept for the next batch.
const maxReusedBuffer = 16 << 20

// Config configures a Target.
type Config struct {
	// Feed is the feed's name. It becomes the "feed" field of every event.
	Feed string
	// Output gets the lines. It must not buffer them, because they count as delivered
	// once Write returns. If it is a regular file and there is a CheckpointFile, it is
	// also synced after each batch.
	Output io.Writer
	// CheckpointFile is the path of the file that keeps the checkpoint from one run to
	// the next. Without it, each run starts from the beginning. Only one Target may use
	// the file at a time, and always with the same Types and Match.
	CheckpointFile string
	// Types, unless empty, lists the types of the rows to write.
	Types []binlog.Type
	// Match, unless empty, is a glob pattern as in Redis's KEYS. A row is written only if
	// its plain key, or the name of its container, matches.
	Match string
}

// Target writes a feed's events as JSON lines. It implements sink.Target.
//
// The output and the checkpoint cannot be written atomically. So the Target first saves
// a batch's lines in the checkpoint file, together with the new checkpoint, and only then
// writes them to the output. After a crash it writes those same lines again.
//
// Resuming from the previous checkpoint instead would be wrong during a COPY. Suppose
// that a copied row reached the output before the crash, and that the source then deleted
// it. The repeated COPY would not mention the row, so the reader would keep it for ever.
type Target struct {
	config Config
	filter filter
	output output
	// file is nil if there is no Config.CheckpointFile.
	file *checkpointFile

	// loaded says that checkpoint and pending agree with the checkpoint file.
	loaded     bool
	checkpoint binlog.Checkpoint
	// pending holds the lines that lead up to checkpoint, until the output has taken them.
	pending []byte
}

// New returns a Target. It reads and writes nothing until the sink calls it.
func New(c Config) *Target {
	t := &Target{config: c, filter: newFilter(c.Types, c.Match), output: newOutput(c.Output)}
	if c.CheckpointFile != "" {
		t.file = &checkpointFile{path: c.CheckpointFile, filter: t.filter.String()}
	}
	return t
}

// Checkpoint returns the checkpoint of the last batch. If a crash or an error interrupted
// the output of that batch, it first writes the batch's lines again.
func (t *Target) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	if !t.loaded && t.file != nil {
		var err error
		t.checkpoint, t.pending, err = t.file.load()
		if err != nil {
			return binlog.Checkpoint{}, err
		}
	}
	t.loaded = true

	if err := t.output.dropTornLine(t.pending); err != nil {
		return binlog.Checkpoint{}, fmt.Errorf("cannot look for half a line at the end of the output: %w", err)
	}
	return t.checkpoint, t.writePending()
}

// Apply writes a batch's events. It blocks for as long as the output does, even if the
// context ends.
func (t *Target) Apply(_ context.Context, b binlog.Batch) error {
	lines := t.pending
	for e := range event.All(b, time.Now()) {
		if !e.HasRow() || t.filter.matches(e.Row.Key) {
			lines = e.Append(lines, t.config.Feed)
			lines = append(lines, '\n')
		}
	}

	if t.file != nil {
		if err := t.file.save(b.Checkpoint, lines); err != nil {
			t.loaded = false // The file may now be the old one or the new one.
			return err
		}
	}
	t.checkpoint = b.Checkpoint
	t.pending = lines
	return t.writePending()
}

// writePending writes the pending lines to the output, and then removes them from the
// checkpoint file.
func (t *Target) writePending() error {
	size := len(t.pending)
	if size == 0 {
		return nil
	}
	durable := t.file != nil
	if err := t.output.write(t.pending, durable); err != nil {
		return fmt.Errorf("cannot write events: %w", err)
	}

	t.pending = t.pending[:0]
	if cap(t.pending) > maxReusedBuffer {
		t.pending = nil
	}
	if durable {
		return t.file.dropPending(size)
	}
	return nil
}
