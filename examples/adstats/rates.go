package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file is the consumer. Start from it to write a sink.Target of your own.

// counts holds the events of one campaign.
type counts struct {
	Impressions int64
	Clicks      int64
}

// clickPercent returns the click-through rate.
func (c counts) clickPercent() float64 {
	return 100 * float64(c.Clicks) / float64(c.Impressions)
}

// campaignCounts holds the counts of each campaign, by its name.
type campaignCounts map[string]counts

// add adds delta to a campaign's impressions or clicks. It ignores any other kind.
func (totals campaignCounts) add(campaign, kind string, delta int64) {
	updated := totals[campaign]
	switch kind {
	case impressions:
		updated.Impressions += delta
	case clicks:
		updated.Clicks += delta
	default:
		return
	}
	totals[campaign] = updated
}

// rateTarget is a sink.Target that counts each campaign's impressions and clicks.
//
// It saves the counts and the checkpoint in one JSON file, which it replaces
// atomically. The two therefore always agree, and a restart neither counts a
// change twice nor misses one.
type rateTarget struct {
	path string

	// The exported fields are the contents of the file.
	Campaigns         campaignCounts
	EncodedCheckpoint []byte
}

// Checkpoint tells the sink where to resume. It loads the counts from the file
// too, which discards whatever a failed Apply had counted in memory.
func (r *rateTarget) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	var checkpoint binlog.Checkpoint
	r.Campaigns = campaignCounts{}

	data, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		// This is the first run. The zero checkpoint makes the sink start with a COPY.
		return checkpoint, nil
	}
	if err != nil {
		return checkpoint, err
	}

	if err := json.Unmarshal(data, r); err != nil {
		return checkpoint, err
	}
	err = checkpoint.UnmarshalBinary(r.EncodedCheckpoint)
	return checkpoint, err
}

// Apply counts one batch from the feed, and saves the result with its checkpoint.
func (r *rateTarget) Apply(_ context.Context, batch binlog.Batch) error {
	// A reset means that a COPY starts from nothing, and will bring every row again.
	if batch.Reset {
		clear(r.Campaigns)
	}

	// Commits are the live changes. The ad server writes members with NX on a single
	// master, so each change adds or removes exactly one member. That would not be
	// true of mirrors, which may send a member twice, or delete one that never arrived.
	for _, commit := range batch.Commits {
		for _, change := range commit.Changes {
			if change.Row.Exists() {
				r.count(change.Row.Key, 1)
			} else {
				r.count(change.Row.Key, -1)
			}
		}
	}

	// Spans are the ranges of existing rows that a COPY brings.
	for _, span := range batch.Spans {
		for _, row := range span.Rows {
			if row.Exists() {
				r.count(row.Key, 1)
			}
		}
	}

	encoded, err := batch.Checkpoint.MarshalBinary()
	if err != nil {
		return err
	}
	r.EncodedCheckpoint = encoded
	return r.save()
}

// count adds delta to a campaign, if the row with this key is an impression or a click.
func (r *rateTarget) count(key binlog.Key, delta int64) {
	if key.Type() != binlog.ZSet {
		return
	}
	kind, _, _ := strings.Cut(string(key.Name()), ":")
	campaign, _, _ := strings.Cut(string(key.Field()), "/")
	r.Campaigns.add(campaign, kind, delta)
}

// save writes a new file and renames it over the old one, so that a crash leaves
// one or the other complete.
func (r *rateTarget) save() error {
	file, err := os.Create(r.path + ".new")
	if err != nil {
		return err
	}
	writeErr := json.NewEncoder(file).Encode(r)
	syncErr := file.Sync()
	closeErr := file.Close()
	if err := errors.Join(writeErr, syncErr, closeErr); err != nil {
		return err
	}
	return os.Rename(file.Name(), r.path)
}
