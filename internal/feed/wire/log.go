package wire

import (
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// This file has the messages of a feed's stream. A source publishes consecutive
// commits together as a commit group, which takes one message or, if it is large,
// several.

// Header describes a commit group. Each of the group's messages repeats it, so a
// search of the stream can start from any message.
type Header struct {
	Dataset binlog.DatasetID
	Edition binlog.Edition
	// Writer is the node that published the group. If Relayed is set, that node is
	// a relay, which passes on commits that another node made.
	Writer  binlog.NodeID
	Relayed bool
	// Base is the number of the message at which the feed last started over,
	// because its writer had gone back in time or had another edition. From that
	// message on, the seqs of positions only rise. Earlier messages may belong to
	// an abandoned history, and must not be used.
	Base uint64
	// Prev is the position before the group's first commit, and End the position
	// after its last. Only the first commit may open an epoch, so every position
	// after Prev is in End's epoch.
	Prev, End binlog.Position
}

// Contains reports whether p is the group's Prev, its End, or a position between
// them. A store at such a position can continue by reading this group.
func (h Header) Contains(p binlog.Position) bool {
	if p == h.Prev {
		return true
	}
	return p.Epoch == h.End.Epoch && h.Prev.Seq <= p.Seq && p.Seq <= h.End.Seq
}

func appendHeader(dst []byte, h Header) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(h.Dataset))
	dst = binary.AppendUvarint(dst, uint64(h.Edition))
	dst = binary.BigEndian.AppendUint32(dst, uint32(h.Writer))
	dst = codec.AppendBool(dst, h.Relayed)
	dst = binary.AppendUvarint(dst, h.Base)
	dst = codec.AppendPosition(dst, h.Prev)
	dst = codec.AppendPosition(dst, h.End)
	return dst
}

func readHeader(in *codec.Reader) Header {
	return Header{
		Dataset: binlog.DatasetID(in.Uint64()),
		Edition: binlog.Edition(in.Uvarint()),
		Writer:  binlog.NodeID(in.Uint32()),
		Relayed: in.Bool(),
		Base:    in.Uvarint(),
		Prev:    codec.ReadPosition[binlog.Epoch](in),
		End:     codec.ReadPosition[binlog.Epoch](in),
	}
}

// CommitGroup is a sequence of commits that were published together.
type CommitGroup struct {
	Header
	Commits []binlog.Commit
	// Bytes is the size of the encoded commits before compression.
	Bytes int
}

// Pack returns the messages of one commit group, and header with its Prev and End
// filled in. records are consecutive encoded commits.
//
// A commit that opens an epoch must be the first of its group, so Pack stops before
// any later one. The returned End tells the caller how far it got.
func Pack(header Header, records [][]byte) (Header, [][]byte, error) {
	size := 0
	for _, record := range records {
		size += binary.MaxVarintLen32 + len(record)
	}

	payload := make([]byte, 0, size)
	level := binlog.Level1
	for i, record := range records {
		commit, err := binlog.ParseHeader(record)
		if err != nil {
			return header, nil, err
		}
		if i == 0 {
			header.Prev = commit.Prev
		} else if commit.End.Epoch != header.End.Epoch {
			break
		}
		header.End = commit.End
		payload = codec.AppendBytes(payload, record)
		level = max(level, commit.Level)
	}
	return header, Split(level, KindLog, appendHeader(nil, header), payload), nil
}

// ParseLog reads one message of a feed's stream, without decompressing its part.
func ParseLog(msg []byte) (Header, Part, error) {
	in := DecodeEnvelope(KindLog, msg)
	header := readHeader(&in)
	part := ReadPart(&in)
	return header, part, in.Err()
}

// Unpacker turns a stream's messages back into commit groups. The zero value is
// ready to use.
type Unpacker struct {
	// header is that of the group whose parts are being collected.
	header Header
	parts  Reassembler
}

// Add takes the stream's next message, and returns a commit group once all its
// messages have come. A damaged message, or one of another group, discards the
// parts that were collected so far.
func (u *Unpacker) Add(msg []byte) (group CommitGroup, complete bool, err error) {
	header, part, err := ParseLog(msg)
	if err != nil || header != u.header {
		*u = Unpacker{header: header}
	}
	if err != nil {
		return CommitGroup{}, false, err
	}

	payload, complete, err := u.parts.Add(part)
	if !complete {
		return CommitGroup{}, false, err
	}
	group, err = parseGroup(header, payload)
	return group, err == nil, err
}

// parseGroup decodes the commits in payload, and checks that they lead from the
// header's Prev to its End without a gap.
func parseGroup(header Header, payload []byte) (CommitGroup, error) {
	group := CommitGroup{Header: header, Bytes: len(payload)}
	in := codec.NewReader(payload)
	position := header.Prev
	for in.Len() > 0 {
		commit, err := binlog.ParseCommit(in.Bytes())
		in.Fail(codec.Checksummed(err))
		in.Require(commit.Prev == position, "its commits do not follow one another")
		group.Commits = append(group.Commits, commit)
		position = commit.End
	}
	in.Require(position == header.End && len(group.Commits) > 0, "its commits do not end where it says")
	return group, in.Err()
}
