package redissink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
)

// rights are the commands that the Target and its scripts run.
const rights = "+info +select +eval +evalsha +time +type +exists +unlink +set " +
	"+hget +hgetall +hset +hdel +hlen +hexists +hscan +zadd +zrem +zrank +zscore +zcard " +
	"+llen +lindex +lset +linsert +lpush +rpush +lpop +lrem"

// refusal is a script's reason not to write: a word, and what it is about.
type refusal struct {
	target *Target
	reply  []string
}

// lostKeys reports whether the script has found a key missing, and has marked the
// copy to be made again.
func (r refusal) lostKeys() bool { return r.reply[0] == "altered" }

func (r refusal) Error() string {
	switch r.reply[0] {
	case "foreign":
		return fmt.Sprintf("key %.200q in %s is not this sink's, and is left as it is: delete or rename it, or add ?prefix= to the URL", r.reply[1], r.target)
	case "clash":
		return clash(r.reply[1], r.reply[2], r.reply[3]).Error()
	case "altered":
		return fmt.Sprintf("key %.200q in %s was evicted, or another client has changed it, so a new COPY follows: let clients only read this sink's keys", r.reply[1], r.target)
	}
	return fmt.Sprintf("the checkpoint in %s has moved: Redis was emptied or restarted, or a second sink writes there", r.target)
}

// explain turns an error from Redis into one that says what to do, and marks it if
// waiting can mend it.
func (t *Target) explain(err error) error {
	advice, mayPass := advise(err, t.layout.books)
	explained := fmt.Errorf("%s: %w: %s", t, err, advice)
	if mayPass {
		return retryable.Mark(explained)
	}
	return explained
}

func advise(err error, books string) (advice string, mayPass bool) {
	// Redis 6.2 puts the code of an error within a script in the middle of the text.
	has := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
	}
	network, isNetwork := errors.AsType[net.Error](err)
	switch {
	case has("NOPERM ", "user executing the script", "ACL failure in script"):
		return "give the user these rights, on the sink's keys (+info is not in +@all -@dangerous): " + rights, false
	case has("NOAUTH ", "WRONGPASS ", "without any password configured"):
		return "check the user and password in the URL", false
	case has("DB index is out of range", "SELECT is not allowed"):
		return "name another database in the URL", false
	case has("WRONGTYPE "):
		return fmt.Sprintf("keep other clients off the keys that begin with %q, or add ?prefix= to the URL", books), false
	case has("tls: "):
		return "check the server's certificate, and that the URL has rediss:// only for a server with TLS", false
	case has("OOM "):
		return "raise its maxmemory", true
	case has("READONLY ", "MASTERDOWN "):
		return "name its master, not a replica", true
	case has("LOADING ", "BUSY ", "MISCONF ", "NOREPLICAS ", "max number of clients"):
		return "the sink goes on once Redis takes its commands", true
	case errors.Is(err, context.DeadlineExceeded), isNetwork && network.Timeout():
		return "it did not answer in time, so check the URL, and that Redis runs", true
	case isNetwork, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "check the URL, and that Redis runs", true
	}
	return "check the URL, and that the server is Redis 6.2 or later", false
}
