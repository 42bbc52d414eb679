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

// This file turns the scripts' refusals and Redis's own errors into errors that tell an
// operator what to do.

// requiredPermissions lists, in the syntax of ACL SETUSER, every command that the Target
// and its scripts run. A test checks that the manual has the same list.
const requiredPermissions = "+info +select +eval +evalsha +time +type +exists +unlink +set " +
	"+hget +hgetall +hset +hdel +hlen +hexists +hscan +zadd +zrem +zrank +zscore +zcard " +
	"+llen +lindex +lset +linsert +lpush +rpush +lpop +lrem"

// These are the reasons that a script can give for a refusal, as the first item of its reply.
const (
	// refusedCheckpointMoved says that Redis has another checkpoint than the Target expects.
	refusedCheckpointMoved = "checkpoint_moved"
	// refusedForeignKey says that a key exists that the Target did not create. The reply
	// continues with the key.
	refusedForeignKey = "foreign_key"
	// refusedTypeConflict says that the feed uses one name for two types. The reply
	// continues with the key and the two Redis types.
	refusedTypeConflict = "type_conflict"
	// refusedKeyLost says that one of the Target's keys is missing or was changed. The
	// reply continues with the key.
	refusedKeyLost = "key_lost"
)

// refusalError says that a script has refused to go on, and has changed no data.
type refusalError struct {
	target *Target
	reason string
	// details are the remaining items of the script's reply.
	details []string
}

// keyLost reports whether the script has found a key missing. It has then recorded in
// Redis that a new COPY is needed.
func (r refusalError) keyLost() bool { return r.reason == refusedKeyLost }

func (r refusalError) Error() string {
	switch r.reason {
	case refusedForeignKey:
		return fmt.Sprintf("key %.200q in %s is not this sink's, and is left as it is: "+
			"delete or rename it, or add ?prefix= to the URL", r.details[0], r.target)
	case refusedTypeConflict:
		return typeConflictError(r.details[0], r.details[1], r.details[2]).Error()
	case refusedKeyLost:
		return fmt.Sprintf("key %.200q in %s was evicted, or another client has changed it, so a new COPY follows: "+
			"let clients only read this sink's keys", r.details[0], r.target)
	}
	return fmt.Sprintf("the checkpoint in %s has moved: Redis was emptied or restarted, or a second sink writes there",
		r.target)
}

func typeConflictError(key, firstType, secondType string) error {
	return fmt.Errorf("the feed uses the name %.200q for a %s and for a %s, and a Redis key has one type: "+
		"add ?typed=true to the URL, or delete one of them on the master and start the sink with --resync",
		key, firstType, secondType)
}

// explain adds advice to an error from Redis or from its client library.
//
// If the cause may go away by itself, the result is flagged as retryable. When the sink
// command starts, it waits after such an error, and exits after any other.
func (t *Target) explain(err error) error {
	advice, transient := adviceFor(err, t.layout.metadataPrefix)
	explained := fmt.Errorf("%s: %w: %s", t, err, advice)
	if transient {
		return retryable.Mark(explained)
	}
	return explained
}

func adviceFor(err error, metadataPrefix string) (advice string, transient bool) {
	// The entire text is searched, because Redis 6.2 puts the code of an error that
	// occurs within a script in the middle of it.
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
	}
	netErr, isNetErr := errors.AsType[net.Error](err)

	switch {
	case mentions("NOPERM ", "user executing the script", "ACL failure in script"):
		return "give the user these rights, on the sink's keys (+info is not in +@all -@dangerous): " +
			requiredPermissions, false
	case mentions("NOAUTH ", "WRONGPASS ", "without any password configured"):
		return "check the user and password in the URL", false
	case mentions("DB index is out of range", "SELECT is not allowed"):
		return "name another database in the URL", false
	case mentions("WRONGTYPE "):
		return fmt.Sprintf("keep other clients off the keys that begin with %q, or add ?prefix= to the URL",
			metadataPrefix), false
	case mentions("tls: "):
		return "check the server's certificate, and that the URL has rediss:// only for a server with TLS", false

	case mentions("OOM "):
		return "raise its maxmemory", true
	case mentions("READONLY ", "MASTERDOWN "):
		return "name its master, not a replica", true
	case mentions("LOADING ", "BUSY ", "MISCONF ", "NOREPLICAS ", "max number of clients"):
		return "the sink goes on once Redis takes its commands", true
	case errors.Is(err, context.DeadlineExceeded), isNetErr && netErr.Timeout():
		return "it did not answer in time, so check the URL, and that Redis runs", true
	case isNetErr, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "check the URL, and that Redis runs", true
	}
	return "check the URL, and that the server is Redis 6.2 or later", false
}
