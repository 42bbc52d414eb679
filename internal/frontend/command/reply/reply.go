// Package reply says what a command can answer, and nothing about how an answer
// is encoded.
//
// A command gives its result to a Writer as typed values. Whoever runs the
// command supplies the Writer: the dispatcher's encodes them for a client's
// protocol, and a test's records them. A command that fails returns an error,
// whose Kind tells the caller how to report it.
package reply

// A Writer receives the replies of commands. A command gives exactly one reply.
//
// Values are handed over one at a time, so that a large reply can be streamed
// and is never held in memory as a whole. A Writer must copy a slice that it
// wants to keep, because the slice is valid only during the call.
type Writer interface {
	// OK is success with no result.
	OK()
	// Status is a short text that is not user data, such as "PONG".
	Status(text string)
	// Int is an integer.
	Int(n int64)
	// Score is the score of a sorted set's member.
	Score(score int64)
	// Bulk is a string of bytes.
	Bulk(value []byte)
	// Null says that the value does not exist.
	Null()
	// NullArray is Null for a command that otherwise answers with an array.
	NullArray()
	// Error is a failure. A command returns its error and does not call this
	// method. Its caller does, after discarding what the command had written.
	Error(kind Kind, text string)

	// Array begins an array. Each of the next n replies is one element, and may
	// be an array itself. Only commands with Redis's meaning may use it, since
	// SSDB's replies cannot nest.
	Array(n int)

	// List is a flat list whose length is not known in advance. It calls fill,
	// which gives the items through Item, ItemInt and ItemScore.
	//
	// For a command that only reads, List may call fill twice, first to count the
	// items and then to send them. fill must give the same items both times. It
	// should stop early once Err is not nil.
	List(kind ListKind, fill func() error) error
	// Item is a string of bytes in a List.
	Item(value []byte)
	// ItemInt is an integer in a List.
	ItemInt(n int64)
	// ItemScore is a score in a List.
	ItemScore(score int64)

	// Err is not nil once the Writer can take no more of the reply.
	Err() error
}

// A ListKind says how the items of a List belong together. An encoding that has
// maps or tuples can use it, and any other can ignore it.
type ListKind uint8

const (
	// Values is a list of independent items.
	Values ListKind = iota
	// Map is a list in which each name is followed by its value.
	Map
	// Scored is an ordered list in which each member is followed by its score.
	Scored
)

// Bool answers with the integer 1 or 0.
func Bool(w Writer, b bool) {
	if b {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// BulkOrNull answers with value if it was found, and with a null if not.
func BulkOrNull(w Writer, value []byte, found bool) {
	if found {
		w.Bulk(value)
	} else {
		w.Null()
	}
}

// Strings answers with a List of items that are already in memory.
func Strings(w Writer, items ...string) {
	_ = w.List(Values, func() error { // The Writer keeps a failure in Err.
		for _, item := range items {
			w.Item([]byte(item))
		}
		return nil
	})
}
