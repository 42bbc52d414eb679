package spec

// A KeySpec says which arguments of a command are keys. A key here is what Redis
// calls one: a plain key, or the name of a container such as a hash. Fields and
// members are not keys.
//
// A command reads and changes only rows that belong to its keys, so a proxy can
// route a request by them.
type KeySpec struct {
	// First and Last are the indexes of the first and the last key, where 0 is the
	// argument after the command's name. A negative Last counts from the end, so
	// -1 is the last argument.
	First, Last int
	// Step is the distance from one key to the next, or 0 if no argument is a key.
	Step int
	// WholeKeyspace says that the command names no key and may touch any, as SCAN
	// and FLUSHDB do.
	WholeKeyspace bool
}

// The KeySpecs that commands have in common.
var (
	// NoKeys is for a command that is about no particular rows, such as PING.
	NoKeys = KeySpec{}
	// FirstArg is for a command with one key, such as GET or HSET.
	FirstArg = KeySpec{First: 0, Last: 0, Step: 1}
	// EveryArg is for a command that takes only keys, such as MGET.
	EveryArg = KeySpec{First: 0, Last: -1, Step: 1}
	// EveryOtherArg is for a command that takes keys and values in turn, such as MSET.
	EveryOtherArg = KeySpec{First: 0, Last: -1, Step: 2}
	// WholeKeyspace is for a command that may touch any key.
	WholeKeyspace = KeySpec{WholeKeyspace: true}
)

// Keys returns the keys among a request's arguments, which do not include the
// command's name. It returns nil for a command that names no keys; check
// KeySpec.WholeKeyspace to learn whether such a command may touch all of them.
func (s *Spec) Keys(args [][]byte) [][]byte {
	where := s.KeySpec
	if where.Step == 0 {
		return nil
	}

	last := min(where.Last, len(args)-1)
	if where.Last < 0 {
		last = len(args) + where.Last
	}

	var keys [][]byte
	for i := where.First; i <= last; i += where.Step {
		keys = append(keys, args[i])
	}
	return keys
}
