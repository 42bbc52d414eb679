package redissink

import (
	"context"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// metadataVersion is the version of the format of the Target's metadata keys.
const metadataVersion = "1"

// storedState is the Target's state as it is stored in Redis. The scripts write it, and
// metadata.lua describes its fields.
type storedState struct {
	// exists is false if Redis has no state, as before the first batch.
	exists  bool
	version string
	// layout is the layout.String with which the data was written.
	layout string
	// checkpoint is encoded. It is empty if the first batch was never completed.
	checkpoint string
	// needsCopy says that the data is known to be incomplete.
	needsCopy bool
	// needsSweep says that a COPY has ended, and that keys from before it may remain.
	needsSweep bool
}

func (t *Target) readState(ctx context.Context) (storedState, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	fields, err := t.client.HGetAll(ctx, t.layout.stateKey()).Result()
	if err != nil {
		return storedState{}, t.explain(err)
	}
	return storedState{
		exists:     len(fields) > 0,
		version:    fields["version"],
		layout:     fields["layout"],
		checkpoint: fields["checkpoint"],
		needsCopy:  fields["void"] != "",
		needsSweep: fields["sweep"] != "",
	}, nil
}

// decodeCheckpoint returns false if this release cannot read the state.
func (s storedState) decodeCheckpoint() (checkpoint binlog.Checkpoint, ok bool) {
	if s.version != metadataVersion {
		return checkpoint, false
	}
	if s.checkpoint == "" {
		return checkpoint, true
	}
	err := checkpoint.UnmarshalBinary([]byte(s.checkpoint))
	return checkpoint, err == nil
}
