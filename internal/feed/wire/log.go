package wire

import (
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Header describes a run of commits in a feed's stream. Only the first of them
// may open an epoch.
type Header struct {
	Dataset binlog.DatasetID
	Edition binlog.Edition
	// Writer is the node that published the run, which for a relay is not the
	// one that made it.
	Writer  binlog.NodeID
	Relayed bool
	// Base is the message at which the stream last began afresh: its writer had
	// gone back in time, or had another edition. From there on
	// seqs only rise, and what lies before cannot be trusted.
	Base      uint64
	Prev, End binlog.Position
}

// Contains reports whether a store at p finds its place in the run.
func (h Header) Contains(p binlog.Position) bool {
	return p == h.Prev || p.Epoch == h.End.Epoch && h.Prev.Seq <= p.Seq && p.Seq <= h.End.Seq
}

// CommitGroup is commits that were published together.
type CommitGroup struct {
	Header
	Commits []binlog.Commit
	// Bytes is the size of the commits, encoded.
	Bytes int
}

// Pack turns the first of these encoded commits, and as many more as may share
// a run with it, into messages. It returns h with the positions filled in.
func Pack(h Header, records [][]byte) (Header, [][]byte, error) {
	size := 0
	for _, record := range records {
		size += binary.MaxVarintLen32 + len(record)
	}
	payload := make([]byte, 0, size)
	level := binlog.Level1
	for i, record := range records {
		c, err := binlog.ParseHeader(record)
		if err != nil {
			return h, nil, err
		}
		if i == 0 {
			h.Prev = c.Prev
		} else if c.End.Epoch != h.End.Epoch {
			break
		}
		h.End, payload = c.End, codec.AppendBytes(payload, record)
		level = max(level, c.Level)
	}
	head := binary.AppendUvarint(binary.BigEndian.AppendUint64(nil, uint64(h.Dataset)), uint64(h.Edition))
	head = binary.AppendUvarint(codec.AppendBool(binary.BigEndian.AppendUint32(head, uint32(h.Writer)), h.Relayed), h.Base)
	return h, Split(level, KindLog, codec.AppendPosition(codec.AppendPosition(head, h.Prev), h.End), payload), nil
}

// ParseLog reads one message of a stream.
func ParseLog(msg []byte) (Header, Part, error) {
	in := DecodeEnvelope(KindLog, msg)
	h := Header{binlog.DatasetID(in.Uint64()), binlog.Edition(in.Uvarint()), binlog.NodeID(in.Uint32()), in.Bool(), in.Uvarint(), codec.ReadPosition[binlog.Epoch](&in), codec.ReadPosition[binlog.Epoch](&in)}
	part := ReadPart(&in)
	return h, part, in.Err()
}

// Unpacker turns a stream's messages back into runs.
type Unpacker struct {
	header Header
	parts  Reassembler
}

// Add takes the stream's next message, and returns a run once it is whole.
func (u *Unpacker) Add(msg []byte) (run CommitGroup, whole bool, err error) {
	h, part, err := ParseLog(msg)
	if err != nil || h != u.header {
		*u = Unpacker{header: h}
	}
	if err != nil {
		return CommitGroup{}, false, err
	}
	payload, whole, err := u.parts.Add(part)
	if !whole {
		return CommitGroup{}, false, err
	}
	run.Header, run.Bytes = h, len(payload)
	in := codec.NewReader(payload)
	at := h.Prev
	for in.Len() > 0 {
		c, err := binlog.ParseCommit(in.Bytes())
		in.Fail(codec.Checksummed(err))
		in.Require(c.Prev == at, "its commits do not follow one another")
		run.Commits = append(run.Commits, c)
		at = c.End
	}
	in.Require(at == h.End && len(run.Commits) > 0, "its commits do not end where it says")
	return run, in.Err() == nil, in.Err()
}
