package chunk

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// A source answers a Request with a series of messages: the parts of its chunks,
// keepalives in between, and an error if it cannot go on. This file has those
// messages, and the credits by which the sink controls their flow.

// The first byte of an answer message's body says which of these it is.
const (
	answerPart      = 0
	answerKeepalive = 1
	answerError     = 2
)

// KeepaliveMessage returns the message by which a source says that it is still
// working on the request.
func KeepaliveMessage() []byte {
	return wire.EncodeEnvelope(wire.KindAnswer, []byte{answerKeepalive})
}

// ErrorMessage returns the message that ends an answer with an error.
func ErrorMessage(reason string) []byte {
	return wire.EncodeEnvelope(wire.KindAnswer, []byte{answerError}, []byte(reason))
}

// CreditWindow is how many parts of one chunk may be in flight. The source waits for a
// credit before it sends each further part. Without this limit, a very large row
// would queue up in the broker, which would then disconnect a sink on a slow network.
const CreditWindow = 4

// CreditMessage returns the message by which a sink allows one more part to be sent.
func CreditMessage(sink string) []byte {
	return wire.EncodeEnvelope(wire.KindCredit, []byte(sink))
}

// ParseCredit returns the sink that sent a credit, or false if msg is not a credit.
func ParseCredit(msg []byte) (sink string, ok bool) {
	in := wire.DecodeEnvelope(wire.KindCredit, msg)
	return string(in.Rest()), in.Err() == nil
}

// Receiver turns the messages of an answer back into chunks. The zero value is
// ready to use.
type Receiver struct {
	parts wire.Reassembler
	// bytes counts the traffic since the last complete chunk.
	bytes int
	// creditDue says that the source expects a credit for the last message.
	creditDue bool
}

// Add takes the answer's next message, and returns a chunk once all its parts have
// come. If the source sent an error message, Add returns that as its error.
func (r *Receiver) Add(msg []byte) (chunk Chunk, complete bool, err error) {
	r.bytes += len(msg)
	r.creditDue = false

	in, level := wire.DecodeEnvelopeWithLevel(wire.KindAnswer, msg)
	switch in.Byte() {
	case answerKeepalive:
		return Chunk{}, false, nil
	case answerError:
		return Chunk{}, false, errors.New(string(in.Rest()))
	}
	part := wire.ReadPart(&in)
	if in.Err() != nil {
		return Chunk{}, false, in.Err()
	}

	// The credit for this part releases the part that comes one window later, if any.
	r.creditDue = part.Index+CreditWindow < part.Count
	payload, complete, err := r.parts.Add(part)
	if !complete {
		return Chunk{}, false, err
	}

	chunk, err = parseChunk(payload)
	chunk.Level = level
	chunk.Bytes = r.bytes
	r.bytes = 0
	return chunk, err == nil, codec.Checksummed(err)
}
