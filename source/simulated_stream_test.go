package source

import (
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file has the simulation's requests that read the stream or append to it.

type simulatedMessage struct {
	wire.Header
	// part counts from 0, and unfinished says that the group has more parts.
	part       int
	unfinished bool
	// readErr is what a replay gets in place of the message.
	readErr  error
	storedAt time.Time
}

func (s *simulation) replay(streamSeq uint64, tail binlog.Position) event {
	in := replayInput{dataset: s.store.Dataset, takeover: s.machine.config.takeover}
	for ; s.store.Position != tail; streamSeq++ {
		in.position = s.store.Position
		in.group, in.streamSeq, in.readErr = s.readMessage(streamSeq)

		step := in.decide()
		if step.err != nil {
			return failure(step.err)
		}
		if step.gap {
			return event{kind: replayEnded, found: false}
		}
		for _, c := range step.commits {
			s.commit(c.End)
		}
	}
	return event{kind: replayEnded, found: true}
}

// readMessage returns a message as a commit group, with one commit for each change.
func (s *simulation) readMessage(streamSeq uint64) (wire.CommitGroup, uint64, error) {
	if streamSeq > uint64(len(s.messages)) {
		return wire.CommitGroup{}, 0, errors.New("timeout")
	}
	message := s.messages[streamSeq-1]
	if message.readErr != nil {
		return wire.CommitGroup{}, streamSeq, message.readErr
	}

	group := wire.CommitGroup{Header: message.Header}
	for prev := message.Prev; prev != message.End; {
		end := at(message.End.Epoch, prev.Seq)
		if end == prev {
			end.Seq++ // Only the commit that opens an epoch is empty.
		}
		group.Commits = append(group.Commits, binlog.Commit{Prev: prev, End: end})
		prev = end
	}
	return group, streamSeq, nil
}

var errUnreachable = errors.New("cannot reach NATS")

func (s *simulation) appendPart(part int) event {
	s.changeOnce(&s.beforeAppend)
	switch {
	case s.disconnected:
		return event{kind: sendFailed, err: errUnreachable}
	case s.diskFull:
		return event{kind: sendFailed, err: errors.New("the broker's disk is full")}
	case s.knownLast != len(s.messages):
		return event{kind: sendFailed, err: errors.New("wrong last sequence")}
	}

	s.messages = append(s.messages, simulatedMessage{
		Header: s.packed, part: part, unfinished: part+1 < s.packedParts, storedAt: s.now,
	})
	if s.loseAck {
		s.loseAck = false
		return event{kind: sendFailed, err: errors.New("timeout")}
	}
	s.knownLast++
	if part+1 == s.packedParts {
		s.nextParts = 1
		s.nextTooLarge = false
	}
	return event{kind: appended, streamSeq: uint64(s.knownLast), began: s.now}
}

func (s *simulation) streamInfo() streamInfo {
	return streamInfo{created: s.created, first: uint64(s.expired + 1), last: uint64(len(s.messages))}
}

func (s *simulation) inspect(probeRival, readTailTime bool) event {
	s.knownLast = len(s.messages)
	found := &inspection{
		stream:   s.streamInfo(),
		override: s.env.override,
		hasRival: probeRival && s.hasRival,
		hasTail:  len(s.messages) > s.expired,
		store:    s.store,
	}
	if found.hasTail {
		last := s.messages[len(s.messages)-1]
		found.tail = transport.Tail{
			Dataset: last.Dataset, Edition: last.Edition, Writer: last.Writer, Relayed: last.Relayed, Base: last.Base,
			Position: last.End, Next: uint64(len(s.messages) + 1),
		}
		if readTailTime {
			found.tailTime = last.storedAt
		}
		if last.unfinished {
			found.tail.Position = last.Prev
			found.tail.Next = uint64(len(s.messages) - last.part)
		}
	}
	return event{kind: streamInspected, inspection: found}
}
