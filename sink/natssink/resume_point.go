package natssink

import (
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/event"
)

const (
	// checkpointHeader is the header in which every message carries its resumePoint.
	// Its value is the binary checkpoint in URL-safe base64 without padding. Within a
	// commit, ":EPOCH:SEQ" of the last published change follows.
	checkpointHeader = "Ssdbjet-Checkpoint"
	// maxCursorSize keeps a message's headers well within JetStream's limit.
	maxCursorSize = 4096
)

// resumePoint says how to continue if a given message is the last in the stream.
//
// A batch becomes many messages, and a crash can stop the Target after any of them.
// But a sink can only resume between two commits. So within a commit, Checkpoint is the
// one from before that commit, and lastPublished says which of its changes to skip when
// the sink delivers it again.
type resumePoint struct {
	binlog.Checkpoint
	// lastPublished is the last published change of the commit that follows
	// Checkpoint. It is zero if none of that commit has been published.
	lastPublished binlog.Position
	// diverged says that the stream ends with changes that the feed has since lost.
	// It is not stored in the header.
	diverged bool
}

// restartCopy returns a resume point that makes the sink start a new COPY of the
// checkpoint's dataset.
func restartCopy(checkpoint binlog.Checkpoint) resumePoint {
	return resumePoint{Checkpoint: binlog.Checkpoint{Dataset: checkpoint.Dataset, Gaps: checkpoint.Gaps}}
}

// after returns the resume point for an event that is not the last of its batch. p is
// the resume point at which the batch began.
func (p resumePoint) after(e *event.Event, batch *binlog.Batch) resumePoint {
	switch e.Kind {
	case event.Changed:
		p.Position = e.Before
		p.lastPublished = e.Position
		return p
	case event.Copied:
		// All of the batch's commits are published, and its rows up to this one.
		next := resumePoint{Checkpoint: batch.Checkpoint}
		next.Cursor = e.Row.Key
		return next
	}
	return restartCopy(batch.Checkpoint) // e is the reset that begins a COPY.
}

// continuesWith reports whether batch can follow p. It cannot if p is within a commit,
// and the batch continues with something other than that commit. That happens if the
// feed lost the commit, for example in a failover.
func (p resumePoint) continuesWith(batch *binlog.Batch) bool {
	if batch.Reset || !p.withinCommit() {
		return true
	}
	for _, commit := range batch.Commits {
		if onlyRepeatsPosition := commit.End == commit.Prev; !onlyRepeatsPosition {
			return commit.End.Epoch == p.lastPublished.Epoch && commit.End.Seq >= p.lastPublished.Seq
		}
	}
	return len(batch.Spans) == 0
}

func (p resumePoint) withinCommit() bool { return p.lastPublished != binlog.Position{} }

// alreadyPublished reports whether e is a change that the stream holds already.
func (p resumePoint) alreadyPublished(e *event.Event) bool {
	return e.Kind == event.Changed && e.Position.Epoch == p.lastPublished.Epoch && e.Position.Seq <= p.lastPublished.Seq
}

// String returns the value of the checkpointHeader. If the COPY cursor is too long for
// a header, the result restarts the COPY, which is slower but still correct.
func (p resumePoint) String() string {
	if len(p.Cursor) > maxCursorSize {
		p = restartCopy(p.Checkpoint)
	}
	encoded, _ := p.MarshalBinary() // This never fails.
	text := base64.RawURLEncoding.EncodeToString(encoded)
	if p.withinCommit() {
		text += ":" + p.lastPublished.String()
	}
	return text
}

// errForeignMessage completes a sentence whose subject is a message.
var errForeignMessage = errors.New("is not an event from which this release can resume")

// parseResumePoint parses the value of a checkpointHeader.
func parseResumePoint(header string) (resumePoint, error) {
	var p resumePoint
	checkpointText, positionText, withinCommit := strings.Cut(header, ":")
	encoded, err := base64.RawURLEncoding.DecodeString(checkpointText)
	if err != nil || p.UnmarshalBinary(encoded) != nil {
		return resumePoint{}, errForeignMessage
	}
	if !withinCommit {
		return p, nil
	}

	epochText, seqText, _ := strings.Cut(positionText, ":")
	epochErr := p.lastPublished.Epoch.UnmarshalText([]byte(epochText))
	seq, seqErr := strconv.ParseUint(seqText, 10, 64)
	if epochErr != nil || seqErr != nil {
		return resumePoint{}, errForeignMessage
	}
	p.lastPublished.Seq = seq
	return p, nil
}
