// Package jsonlsink is a sink.Target that writes a feed as JSON lines, one event
// a line, in order and at least once.
package jsonlsink

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/glob"
	"github.com/ssdbjet/ssdbjet/internal/feed/event"
)

// Config configures a Target.
type Config struct {
	// Feed is the feed's name, for the events' "feed".
	Feed string
	// Output must not buffer: what Write has taken counts as delivered. A regular
	// file is also synced, if there is a CheckpointFile.
	Output io.Writer
	// CheckpointFile keeps the place from one run to the next. Without it, each
	// run begins anew. Only one Target may use it at a time.
	CheckpointFile string
	// Types, unless empty, are the types to write.
	Types []binlog.Type
	// Match, unless empty, is a Redis glob for the plain keys and the names of
	// the containers to write.
	Match string
}

// Target writes JSON lines.
//
// Before it writes a batch it saves the batch's lines in the checkpoint file,
// and after a crash it writes those same lines again. Going back to the
// checkpoint before would not do: a row that COPY had written, and that the
// source has deleted since, would never be taken back.
type Target struct {
	config Config
	output output
	loaded bool
	at     binlog.Checkpoint
	// owed are the lines that lead up to at, until the output has taken them.
	owed []byte
}

// New returns a Target. It touches nothing until the sink calls it.
func New(c Config) *Target {
	c.Types = slices.Compact(slices.Sorted(slices.Values(c.Types)))
	return &Target{config: c, output: newOutput(c.Output)}
}

// Checkpoint finishes a batch that was cut short, and returns its checkpoint.
func (t *Target) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	if !t.loaded && t.config.CheckpointFile != "" {
		var err error
		if t.at, t.owed, err = t.config.load(); err != nil {
			return binlog.Checkpoint{}, err
		}
	}
	t.loaded = true
	if err := t.output.dropTornLine(t.owed); err != nil {
		return binlog.Checkpoint{}, fmt.Errorf("cannot look for half a line at the end of the output: %w", err)
	}
	return t.at, t.deliver()
}

// Apply writes a batch's events. It waits for as long as the output does.
func (t *Target) Apply(_ context.Context, b binlog.Batch) error {
	lines := t.owed
	match := []byte(t.config.Match)
	for e := range event.All(b, time.Now()) {
		if !e.HasRow() || wanted(e.Row.Key, t.config.Types, match) {
			lines = append(e.Append(lines, t.config.Feed), '\n')
		}
	}
	if t.config.CheckpointFile != "" {
		if err := t.config.save(b.Checkpoint, lines); err != nil {
			t.loaded = false // the file may be the old one or the new
			return err
		}
	}
	t.at = b.Checkpoint
	t.owed = lines
	return t.deliver()
}

func wanted(key binlog.Key, types []binlog.Type, match []byte) bool {
	name := key.Name()
	if key.Type() == binlog.KV {
		name = key.Field()
	}
	return (len(types) == 0 || slices.Contains(types, key.Type())) && (len(match) == 0 || glob.Match(match, name))
}

// keptBuffer is the largest buffer that serves the next batch too.
const keptBuffer = 16 << 20

func (t *Target) deliver() error {
	if len(t.owed) == 0 {
		return nil
	}
	durable := t.config.CheckpointFile != ""
	if err := t.output.write(t.owed, durable); err != nil {
		return fmt.Errorf("cannot write events: %w", err)
	}
	delivered := len(t.owed)
	if t.owed = t.owed[:0]; cap(t.owed) > keptBuffer {
		t.owed = nil
	}
	if durable {
		return t.config.settle(delivered)
	}
	return nil
}
