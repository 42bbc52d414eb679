package source

import (
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Config configures a Source. Feed and Log are required.
type Config struct {
	// Feed is nats://[credentials@]HOST:PORT[,HOST:PORT]/NAME[?domain=D].
	Feed string
	// NATS adds options to the connection.
	NATS []nats.Option
	// Log is the store to publish.
	Log Log
	// Leader lets the source start and stop the store's writes. It is nil for a relay,
	// whose store follows another feed.
	Leader Leader

	// Retention bounds the stream in bytes. The default is 1 GiB, or less if the
	// broker has no room for that.
	Retention int64
	// Replicas is the stream's number of copies in a NATS cluster. With 0, a new
	// stream gets one.
	Replicas int
	// CopySpeed limits COPY to so many bytes a second, over all sinks; 0 is no limit.
	CopySpeed int64

	// Strict makes the feed the authority. The store leads only once the feed has its
	// new epoch, and is fenced if the two have diverged. Without Strict, the store also
	// leads while NATS cannot be reached.
	Strict bool
	// Takeover lets the store succeed another writer. The store first replays what that
	// writer published beyond it. Without a Lease, Run returns a *FencedError if the
	// takeover keeps failing for ten seconds.
	Takeover bool
	// Predecessor, if not nil, limits Takeover and Override: Run returns a
	// *FencedError if a later writer has taken the feed first.
	Predecessor *Predecessor
	// Flaw, if not nil, returns an error while the store is known to hold wrong data.
	// Meanwhile no sink can verify itself against the store. It is called concurrently.
	Flaw func() error
	// Lease, if not nil, returns an error unless the node is sure that it holds the
	// leader's lease. The source opens a term only while it returns nil. A source with a
	// Lease never hands the feed over to a node that is being promoted.
	Lease func() error
	// Mirrored says that Leader.Lead makes the dataset a mirrored one.
	Mirrored bool
	// Prompt publishes each commit at once. Otherwise a busy source gathers
	// commits for up to 4 ms, which takes less CPU.
	Prompt bool

	// Address tells sinks where this node's clients connect.
	Address string
	// Master, if not nil, returns where writes go instead of Address, or "" if that is unknown.
	Master func() string
	// Trouble, if not nil, returns an error while a store that follows no Upstream lacks
	// data. Meanwhile no sink of the feed is in SYNC.
	Trouble func() error
	// Peers, if not nil, lists the feeds that the master of a mirrored dataset
	// merges. It returns nil if they are not known.
	Peers func() []Peer
	// Upstream is what the store follows, and nil for a master.
	Upstream Upstream
	// Logger receives the source's log. With nil, nothing is logged.
	Logger *slog.Logger
}

// Predecessor says what was known about a feed's writer when a store was told to take
// its place. With it the source can tell that writer from a later one, which must not
// be deposed.
type Predecessor struct {
	// Seen says that the feed could be read at that time.
	Seen bool
	// Epoch is that of the feed's tail, or 0 if it had none. It counts only with Seen.
	// A tail in any other epoch is a later writer's.
	Epoch binlog.Epoch
	// Decided is when the store was told to take over. It counts only without Seen. A tail
	// is a later writer's if it was stored after this time, in an epoch that the store
	// does not know.
	Decided time.Time
	// Writer is the master that the store last followed, or 0 if that is not known.
	// Without Seen, it is never taken for a later writer.
	Writer binlog.NodeID
}
