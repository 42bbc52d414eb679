package redissink

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file encodes a batch as the arguments of the apply script. apply.lua decodes them.

const (
	// maxArguments is below the 1,048,576 arguments that Redis 6.2 takes in one command.
	maxArguments = 1_000_000
	// packSize is about the size of a packed argument. It is well below the lowest
	// proto-max-bulk-len that Redis allows.
	packSize = 256 << 10
)

// applyArguments returns the script's ARGV for a batch, whose encoded checkpoint and
// planned updates are given.
func (t *Target) applyArguments(batch *binlog.Batch, checkpoint []byte, updates []keyUpdate) []any {
	args := []any{
		t.layout.metadataPrefix, // ARGV[1]
		t.storedCheckpoint,      // ARGV[2]
		checkpoint,              // ARGV[3]
		metadataVersion,         // ARGV[4]
		t.layout.String(),       // ARGV[5]
		batch.Reset,             // ARGV[6]
		batch.Synced,            // ARGV[7]
		rand.Text(),             // ARGV[8]: a placeholder, which no list holds as a value
		false,                   // ARGV[9]: whether the updates are packed
	}
	headerLen := len(args)

	for _, update := range updates {
		args = append(args, update.key, update.redisType, update.deadline, len(update.deletes), len(update.puts)/2)
		for _, field := range update.deletes {
			args = append(args, field)
		}
		for _, fieldOrValue := range update.puts {
			args = append(args, fieldOrValue)
		}
	}
	if len(args) <= maxArguments {
		return args
	}

	// A batch must be stored by one command to be atomic, however large it is.
	packs := packArguments(args[headerLen:])
	args[headerLen-1] = true
	return append(args[:headerLen], packs...)
}

// packArguments joins many arguments into a few. Within those, each original argument is
// preceded by its length, in four bytes, big-endian.
func packArguments(args []any) []any {
	var packs []any
	var current []byte
	for _, arg := range args {
		text, isBytes := arg.([]byte)
		if !isBytes {
			text = fmt.Append(nil, arg)
		}
		if len(current) > 0 && len(current)+len(text) > packSize {
			packs = append(packs, current)
			current = nil
		}
		current = binary.BigEndian.AppendUint32(current, uint32(len(text)))
		current = append(current, text...)
	}
	return append(packs, current)
}
