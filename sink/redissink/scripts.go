package redissink

import (
	"context"
	_ "embed"

	"github.com/redis/go-redis/v9"
)

// This file assembles and runs the Lua scripts, which make all of the Target's writes.
// Redis scripts cannot import code, so each script is a concatenation of files that
// begins with metadata.lua.

var (
	//go:embed metadata.lua
	metadataSource string
	//go:embed containers.lua
	containersSource string
	//go:embed apply.lua
	applySource string
	//go:embed sweep.lua
	sweepSource string
	//go:embed audit.lua
	auditSource string

	// applyScript stores one batch and its checkpoint.
	applyScript = redis.NewScript(metadataSource + containersSource + applySource)
	// sweepScript removes the keys that the latest COPY did not bring.
	sweepScript = redis.NewScript(metadataSource + sweepSource)
	// auditScript checks that Redis still has every key that the Target wrote.
	auditScript = redis.NewScript(metadataSource + auditSource)
)

// runScript runs a script, and returns the rest of a reply that begins with "ok". Any
// other reply becomes a refusalError.
func (t *Target) runScript(ctx context.Context, script *redis.Script, args ...any) ([]string, error) {
	reply, err := script.Run(ctx, t.client, nil, args...).StringSlice()
	if err != nil {
		return nil, t.explain(err)
	}
	if reply[0] != "ok" {
		return nil, refusalError{target: t, reason: reply[0], details: reply[1:]}
	}
	return reply[1:], nil
}

// runOverAllKeys runs the sweep or the audit script until it has visited every key that
// the Target wrote. Each run handles one page of HSCAN, so that none blocks Redis for long.
func (t *Target) runOverAllKeys(ctx context.Context, script *redis.Script) error {
	const startAndEnd = "0" // HSCAN starts with this cursor, and returns it after the last page
	cursor := startAndEnd
	for {
		results, err := t.runScript(ctx, script, t.layout.metadataPrefix, t.storedCheckpoint, cursor)
		if err != nil {
			return err
		}
		cursor = results[0]
		if cursor == startAndEnd {
			return nil
		}
	}
}
