// Package chunk is the protocol of a COPY, by which a sink gets the rows that a
// source already has.
//
// The sink divides the rows that it holds into small ranges of keys, and sends a
// Request with a hash of each range, called a digest. The source answers with
// chunks, which carry only the ranges whose rows differ. A sink without rows sends
// one digest, of a range that is empty and covers all keys, and so gets everything.
//
// Start with Client.Run, which is the sink's side and the only code here that does
// I/O. The source's side is Builder, which package source drives.
package chunk

import (
	"encoding/binary"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// VerifyPrefix begins the Sink of a Request that is sent to verify data, and not to
// copy it.
const VerifyPrefix = "verify "

// Request asks a source for the rows above After, as far as the digests reach.
type Request struct {
	// Sink identifies the sender. The source stops answering a sink's earlier
	// request when it gets a new one.
	Sink  string
	After binlog.Key
	// Budget is roughly the most bytes of rows to send, before compression.
	Budget uint64
	// SkipTombstones asks the source to leave tombstones out, both of the rows that it sends
	// and of the digests that it computes.
	SkipTombstones bool
	// Digests describe the sink's rows in consecutive ranges, starting at After.
	Digests []Digest
}

// Marshal encodes the request as one message.
func (r Request) Marshal() []byte {
	out := codec.AppendBytes(nil, []byte(r.Sink))
	out = codec.AppendBytes(out, r.After)
	out = binary.AppendUvarint(out, r.Budget)
	out = codec.AppendBool(out, r.SkipTombstones)
	out = binary.AppendUvarint(out, uint64(len(r.Digests)))

	// Each key leaves out the prefix that it shares with the key before it.
	previous := r.After
	for _, digest := range r.Digests {
		shared := commonPrefixLen(previous, digest.Through)
		out = binary.AppendUvarint(out, uint64(shared))
		out = codec.AppendBytes(out, digest.Through[shared:])
		out = binary.BigEndian.AppendUint64(out, digest.Sum)
		previous = digest.Through
	}
	return wire.EncodeEnvelope(wire.KindRequest, out)
}

// minDigestSize is the smallest encoded digest: two lengths and the hash.
const minDigestSize = 1 + 1 + 8

// ParseRequest decodes a message that Request.Marshal encoded.
func ParseRequest(msg []byte) (Request, error) {
	in := wire.DecodeEnvelope(wire.KindRequest, msg)
	request := Request{
		Sink:           string(in.Bytes()),
		After:          in.Bytes(),
		Budget:         in.Uvarint(),
		SkipTombstones: in.Bool(),
		Digests:        make([]Digest, in.Count(minDigestSize)),
	}
	in.Require(len(request.Digests) > 0, "a request without digests")

	// Shared prefixes let a small message expand into very many long keys, so the
	// total size of the keys is limited.
	keyBytes := 0
	previous := request.After
	for i := range request.Digests {
		shared := min(in.Uvarint(), uint64(len(previous)))
		digest := Digest{
			Through: slices.Concat(previous[:shared], in.Bytes()),
			Sum:     in.Uint64(),
		}
		keyBytes += len(digest.Through)
		inOrder := previous.Compare(digest.Through) < 0
		in.Require(inOrder && keyBytes <= wire.MaxMessage, "digests out of order, or too many")
		if in.Err() != nil {
			break
		}
		request.Digests[i] = digest
		previous = digest.Through
	}
	return request, in.Done()
}
