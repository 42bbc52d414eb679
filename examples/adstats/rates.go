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

type counts struct{ Impressions, Clicks int64 }

// rates is a sink.Target that counts each campaign's impressions and clicks.
// The counts and the checkpoint share a file that is replaced whole, so no
// restart counts a change twice or misses one.
type rates struct {
	path      string
	Campaigns map[string]counts
	Place     []byte
}

// Checkpoint reads the file, which also undoes an Apply that failed.
func (r *rates) Checkpoint(context.Context) (at binlog.Checkpoint, err error) {
	r.Campaigns = map[string]counts{}
	data, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return at, nil
	} else if err != nil {
		return at, err
	}
	if err := json.Unmarshal(data, r); err != nil {
		return at, err
	}
	err = at.UnmarshalBinary(r.Place)
	return at, err
}

func (r *rates) Apply(_ context.Context, b binlog.Batch) error {
	if b.Reset {
		clear(r.Campaigns)
	}
	// Members are written with NX on one master, so each change adds or removes
	// exactly one. Mirrors may send a member twice, or delete one that never came.
	for _, commit := range b.Commits {
		for _, change := range commit.Changes {
			if change.Row.Exists() {
				r.count(change.Row.Key, 1)
			} else {
				r.count(change.Row.Key, -1)
			}
		}
	}
	for _, span := range b.Spans {
		for _, row := range span.Rows {
			if row.Exists() {
				r.count(row.Key, 1)
			}
		}
	}
	r.Place, _ = b.Checkpoint.MarshalBinary()
	return r.save()
}

func (r *rates) count(key binlog.Key, by int64) {
	if key.Type() != binlog.ZSet {
		return
	}
	kind, _, _ := strings.Cut(string(key.Name()), ":")
	campaign, _, _ := strings.Cut(string(key.Field()), "/")
	c := r.Campaigns[campaign]
	switch kind {
	case impressions:
		c.Impressions += by
	case clicks:
		c.Clicks += by
	default:
		return
	}
	r.Campaigns[campaign] = c
}

func (r *rates) save() error {
	file, err := os.Create(r.path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(r), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), r.path)
}
