package command

import (
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/stats"
)

// These names have moved to the packages below this one.

// The limits of one request.
const (
	MaxValue   = spec.MaxValue
	MaxArgs    = spec.MaxArgs
	MaxRequest = spec.MaxRequest
)

type (
	// Info is servercmd.NodeInfo.
	Info = servercmd.NodeInfo
	// Link is servercmd.ReplicationStatus.
	Link = servercmd.ReplicationStatus
	// Stats is stats.Snapshot.
	Stats = stats.Snapshot
)

// LatencyBounds is stats.LatencyBounds.
var LatencyBounds = stats.LatencyBounds
