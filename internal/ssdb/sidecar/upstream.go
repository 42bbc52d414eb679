package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

const (
	dialTimeout = 5 * time.Second
	// silence is how long SSDB may say nothing. Idle, it speaks every 3 s.
	silence = 30 * time.Second
)

// Upstream is an SSDB to follow. Printing it leaves out the password.
type Upstream struct {
	Addr     string `json:"addr"`
	Password string `json:"password,omitempty"`
}

// ParseUpstream reads ssdb://[:password@]host[:port], or host:port. Its errors
// do not quote the text.
func ParseUpstream(text string) (Upstream, error) {
	if !strings.Contains(text, "://") {
		text = "ssdb://" + text
	}
	u, err := url.Parse(text)
	if err == nil && u.Scheme == "nats" {
		return Upstream{}, errors.New("--upstream names an SSDB; to follow a feed, use --replica-of")
	}
	if err != nil || u.Scheme != "ssdb" || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return Upstream{}, errors.New("--upstream must be ssdb://[:password@]host:port, with any of / ? # % in the password percent-encoded")
	}
	port := cmp.Or(u.Port(), "8888")
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return Upstream{}, errors.New("the port in --upstream must be from 1 to 65535")
	}
	password, _ := u.User.Password()
	return Upstream{Addr: net.JoinHostPort(u.Hostname(), port), Password: cmp.Or(password, u.User.Username())}, nil
}

// String returns the URL without the password.
func (u Upstream) String() string { return "ssdb://" + u.Addr }

// GoString is String.
func (u Upstream) GoString() string { return u.String() }

// A master is a connection for ordinary reads. It closes when its context ends.
type ssdbConn struct {
	*protocol.Client
	stop func() bool
}

// dial connects, and makes sure that an SSDB answers. It returns its max_seq.
func (u Upstream) dial(ctx context.Context) (*ssdbConn, uint64, error) {
	greeting, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	c, err := protocol.Dial(greeting, u.Addr, protocol.DialOptions{})
	if err != nil {
		return nil, 0, fmt.Errorf("cannot reach SSDB: %w", err)
	}
	seq, err := u.greet(greeting, c)
	if err != nil {
		c.Close()
		return nil, 0, err
	}
	return &ssdbConn{c, context.AfterFunc(ctx, func() { c.Close() })}, seq, nil
}

func (u Upstream) greet(ctx context.Context, c *protocol.Client) (uint64, error) {
	var reply protocol.Reply
	var err error
	if u.Password != "" {
		if reply, err = c.Do(ctx, "auth", u.Password); err == nil && reply.Status == protocol.StatusError {
			return 0, fmt.Errorf("SSDB at %s refuses the password: give the auth of its ssdb.conf", u.Addr)
		}
	}
	if err == nil {
		// Without it, a server with a key range hides the other keys from reads.
		reply, err = c.Do(ctx, "ignore_key_range")
	}
	if err == nil {
		reply, err = c.Do(ctx, infoRequest...)
	}
	_, isNetwork := errors.AsType[*net.OpError](err)
	switch seq, ok := parseMaxSeq(reply.Values); {
	case ok:
		return seq, nil
	case reply.Status == protocol.StatusNoAuth:
		return 0, fmt.Errorf("SSDB at %s needs a password: give it as ssdb://:PASSWORD@%s", u.Addr, u.Addr)
	case errors.Is(err, context.DeadlineExceeded):
		return 0, fmt.Errorf("%s gives no answer, so it is not an SSDB, or one that hangs: check the port", u.Addr)
	case isNetwork || errors.Is(err, io.EOF):
		return 0, fmt.Errorf("%s hung up, so it is not an SSDB, or its allow and deny lists shut this host out", u.Addr)
	}
	return 0, fmt.Errorf("%s is not an SSDB, going by its answer: check the port", u.Addr)
}

func (m *ssdbConn) close() {
	m.stop()
	m.Close()
}

// infoRequest has an argument, which spares SSDB the costly parts of info.
var infoRequest = []string{"info", "binlogs"}

var maxSeqLine = regexp.MustCompile(`max_seq\s*:\s*(\d+)`)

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

// ask pipelines requests. each gets the blocks of every answer after its status,
// valid during the call, or nil for not_found. After an error m is closed.
func (m *ssdbConn) ask(requests [][]string, each func(i int, answer [][]byte) error) (err error) {
	_ = m.SetDeadline(time.Now().Add(silence))
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		for _, r := range requests {
			m.Send(r...)
		}
		_ = m.Flush() // a failure shows in Receive
	}()
	defer func() {
		if err != nil {
			m.Close()
		}
		<-sent
	}()
	for i, request := range requests {
		answer, err := m.Receive()
		switch {
		case err != nil:
			return fmt.Errorf("read from SSDB: %w", err)
		case string(answer[0]) == protocol.StatusOK:
			err = each(i, answer[1:])
		case string(answer[0]) == protocol.StatusNotFound:
			err = each(i, nil)
		default:
			err = fmt.Errorf("SSDB answered %s with %.80q", request[0], answer[:min(len(answer), 2)])
		}
		if err != nil {
			return err
		}
		_ = m.SetDeadline(time.Now().Add(silence))
	}
	return nil
}

var errNoSeq = errors.New("SSDB's info shows no max_seq")

func (m *ssdbConn) maxSeq() (seq uint64, err error) {
	err = m.ask([][]string{infoRequest}, func(_ int, answer [][]byte) error {
		var ok bool
		if seq, ok = parseMaxSeq(answer); !ok {
			return errNoSeq
		}
		return nil
	})
	return seq, err
}

func (m *ssdbConn) hasRows() (found bool, err error) {
	var requests [][]string
	for _, list := range []string{"keys", "hlist", "qlist", "zlist"} {
		requests = append(requests, []string{list, "", "", "1"})
	}
	err = m.ask(requests, func(_ int, answer [][]byte) error {
		found = found || len(answer) > 0
		return nil
	})
	return found, err
}

var errNoBinlog = errors.New("SSDB holds data but its log is empty, so it would never send a change: " +
	"replace `binlog: no` with `binlog: yes` under replication in its ssdb.conf, restart it, and write one key")

// logged returns max_seq, or errNoBinlog. Only data without a log give that
// setting away: info shows the same for it as for a new server.
func (m *ssdbConn) logged() (uint64, error) {
	seq, err := m.maxSeq()
	if err != nil || seq > 0 {
		return seq, err
	}
	if found, err := m.hasRows(); !found {
		return 0, err
	}
	time.Sleep(seqDelay)
	if seq, err = m.maxSeq(); err == nil && seq == 0 {
		err = errNoBinlog
	}
	return seq, err
}

// seqDelay outlasts the moment between a write's showing and max_seq's rising.
const seqDelay = 10 * time.Millisecond
