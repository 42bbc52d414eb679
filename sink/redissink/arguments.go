package redissink

import (
	"encoding/binary"
	"fmt"
)

const (
	// maxArguments is below the 1,048,576 that Redis 6.2 takes in one command.
	maxArguments = 1_000_000
	// packSize is where a packed argument ends, well below any proto-max-bulk-len.
	packSize = 256 << 10
)

// appendGroups adds the groups to the arguments of the apply script. The first
// that it adds says whether they are packed, as they are if they are too many.
func appendGroups(args []any, groups []group) []any {
	flag := len(args)
	args = append(args, false)
	for _, g := range groups {
		args = append(args, g.key, g.kind, g.deadline, len(g.deletes), len(g.puts)/2)
		for _, field := range g.deletes {
			args = append(args, field)
		}
		for _, part := range g.puts {
			args = append(args, part)
		}
	}
	if len(args) <= maxArguments {
		return args
	}
	packs := pack(args[flag+1:])
	args[flag] = true
	return append(args[:flag+1], packs...)
}

// pack joins arguments into few, in which each has its length before it, as four
// bytes, big-endian.
func pack(args []any) []any {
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
