package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

const (
	dialTimeout = 5 * time.Second
	// readTimeout is how long SSDB may send nothing before the connection counts as
	// lost. On a stream, an idle SSDB sends a noop every 3 s.
	readTimeout = 30 * time.Second
	// maxSeqDelay covers the short time after a write in which SSDB already serves the
	// new data, but has not yet raised the max_seq that its info shows.
	maxSeqDelay = 10 * time.Millisecond
)

var (
	errNoMaxSeq = errors.New("SSDB's info shows no max_seq")
	errNoBinlog = errors.New("SSDB holds data but its log is empty, so it would never send a change: " +
		"replace `binlog: no` with `binlog: yes` under replication in its ssdb.conf, restart it, and write one key")
)

// An ssdbConn is an authenticated connection to SSDB. It is closed when the context
// with which it was dialed ends.
type ssdbConn struct {
	*protocol.Client
	// stopWatching detaches the connection from that context.
	stopWatching func() bool
}

// dial connects, and makes sure that it is an SSDB that answers. It also returns
// that SSDB's max_seq, the seq of the newest record in its log.
func (u Upstream) dial(ctx context.Context) (conn *ssdbConn, maxSeq uint64, err error) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()

	client, err := protocol.Dial(dialCtx, u.Addr, protocol.DialOptions{})
	if err != nil {
		return nil, 0, fmt.Errorf("cannot reach SSDB: %w", err)
	}
	maxSeq, err = u.handshake(dialCtx, client)
	if err != nil {
		client.Close()
		return nil, 0, err
	}

	stopWatching := context.AfterFunc(ctx, func() { client.Close() })
	return &ssdbConn{Client: client, stopWatching: stopWatching}, maxSeq, nil
}

// handshake authenticates and returns SSDB's max_seq. Its errors name the likely
// mistake in the configuration.
func (u Upstream) handshake(ctx context.Context, client *protocol.Client) (uint64, error) {
	var reply protocol.Reply
	var err error
	if u.Password != "" {
		reply, err = client.Do(ctx, "auth", u.Password)
		if err == nil && reply.Status == protocol.StatusError {
			return 0, fmt.Errorf("SSDB at %s refuses the password: give the auth of its ssdb.conf", u.Addr)
		}
	}
	if err == nil {
		// An SSDB that has been assigned a key range would otherwise hide from our
		// reads the keys outside that range, although its stream includes them.
		reply, err = client.Do(ctx, "ignore_key_range")
	}
	if err == nil {
		reply, err = client.Do(ctx, infoRequest...)
	}
	if maxSeq, ok := parseMaxSeq(reply.Values); ok {
		return maxSeq, nil
	}

	_, isNetworkError := errors.AsType[*net.OpError](err)
	switch {
	case reply.Status == protocol.StatusNoAuth:
		return 0, fmt.Errorf("SSDB at %s needs a password: give it as ssdb://:PASSWORD@%s", u.Addr, u.Addr)
	case errors.Is(err, context.DeadlineExceeded):
		return 0, fmt.Errorf("%s gives no answer, so it is not an SSDB, or one that hangs: check the port", u.Addr)
	case isNetworkError || errors.Is(err, io.EOF):
		return 0, fmt.Errorf("%s closed the connection, so it is not an SSDB, "+
			"or its allow and deny lists reject this host", u.Addr)
	}
	return 0, fmt.Errorf("%s is not an SSDB, judging by its answer: check the port", u.Addr)
}

func (c *ssdbConn) close() {
	c.stopWatching()
	c.Close()
}

// extendDeadline gives SSDB another readTimeout to send something.
func (c *ssdbConn) extendDeadline() {
	// This fails only on a closed connection, which the next read reports.
	_ = c.SetDeadline(time.Now().Add(readTimeout))
}

// pipeline sends all requests without waiting, and calls onReply with each reply in
// turn. A reply is the blocks that follow the status, or nil for not_found, and is
// valid only during the call. After an error the connection is closed.
func (c *ssdbConn) pipeline(requests [][]string, onReply func(i int, reply [][]byte) error) (err error) {
	c.extendDeadline()

	// Another goroutine sends, so that neither side waits forever on a full socket.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		for _, request := range requests {
			c.Send(request...)
		}
		_ = c.Flush() // Receive reports a failed connection.
	}()
	defer func() {
		if err != nil {
			c.Close()
		}
		<-sent
	}()

	for i, request := range requests {
		packet, err := c.Receive()
		switch {
		case err != nil:
			return fmt.Errorf("read from SSDB: %w", err)
		case string(packet[0]) == protocol.StatusOK:
			err = onReply(i, packet[1:])
		case string(packet[0]) == protocol.StatusNotFound:
			err = onReply(i, nil)
		default:
			err = fmt.Errorf("SSDB answered %s with %.80q", request[0], packet[:min(len(packet), 2)])
		}
		if err != nil {
			return err
		}
		c.extendDeadline()
	}
	return nil
}

// call is pipeline for a single request.
func (c *ssdbConn) call(request []string, onReply func(reply [][]byte) error) error {
	return c.pipeline([][]string{request}, func(_ int, reply [][]byte) error { return onReply(reply) })
}

// infoRequest asks for max_seq. With an argument, SSDB skips the costly parts of info.
var infoRequest = []string{"info", "binlogs"}

var maxSeqLine = regexp.MustCompile(`max_seq\s*:\s*(\d+)`)

// parseMaxSeq finds max_seq in a reply to info. It is in the block that follows the
// block "binlogs", on a line such as "max_seq  : 42".
func parseMaxSeq[T string | []byte](info []T) (uint64, bool) {
	i := slices.IndexFunc(info, func(block T) bool { return string(block) == "binlogs" })
	if i < 0 || i+1 == len(info) {
		return 0, false
	}
	match := maxSeqLine.FindStringSubmatch(string(info[i+1]))
	if match == nil {
		return 0, false
	}
	seq, err := strconv.ParseUint(match[1], 10, 64)
	return seq, err == nil
}

func (c *ssdbConn) readMaxSeq() (maxSeq uint64, err error) {
	err = c.call(infoRequest, func(reply [][]byte) error {
		var ok bool
		maxSeq, ok = parseMaxSeq(reply)
		if !ok {
			return errNoMaxSeq
		}
		return nil
	})
	return maxSeq, err
}

// hasRows reports whether SSDB holds any data.
func (c *ssdbConn) hasRows() (found bool, err error) {
	var requests [][]string
	for _, listCommand := range []string{"keys", "hlist", "qlist", "zlist"} {
		requests = append(requests, []string{listCommand, "", "", "1"})
	}
	err = c.pipeline(requests, func(_ int, reply [][]byte) error {
		found = found || len(reply) > 0
		return nil
	})
	return found, err
}

// requireBinlog returns SSDB's max_seq, or errNoBinlog if its log is turned off.
//
// An SSDB with `binlog: no` serves a COPY and then never sends a change. Its info
// does not show the setting: max_seq is 0, as on a new server. The only sign is that
// it holds rows while max_seq is 0.
func (c *ssdbConn) requireBinlog() (maxSeq uint64, err error) {
	maxSeq, err = c.readMaxSeq()
	if err != nil || maxSeq > 0 {
		return maxSeq, err
	}
	if found, err := c.hasRows(); !found {
		return 0, err
	}

	// The rows may come from a first write that SSDB took just now, so look again.
	time.Sleep(maxSeqDelay)
	maxSeq, err = c.readMaxSeq()
	if err == nil && maxSeq == 0 {
		err = errNoBinlog
	}
	return maxSeq, err
}
