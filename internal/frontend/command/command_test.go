package command

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// loneNode admits everything and has no peers.
type loneNode struct{}

var errAlone = errors.New("no peers")

func (loneNode) AdmitRead() error                                   { return nil }
func (loneNode) AdmitWrite() error                                  { return nil }
func (loneNode) Acknowledge(context.Context, binlog.Position) error { return nil }
func (loneNode) Wait(context.Context, binlog.Position, int) int     { return 0 }
func (loneNode) Catchup(context.Context) error                      { return nil }
func (loneNode) Info() Info                                         { return Info{Role: "master"} }
func (loneNode) Slaveof(context.Context, []string) error            { return errAlone }
func (loneNode) Stream(context.Context, net.Conn, [][]byte) error   { return errAlone }
func (loneNode) Admin(context.Context, []string, func([]byte) error) ([]byte, error) {
	return nil, errAlone
}

type bufferConn struct{ bytes.Buffer }

func (*bufferConn) Wait(wait func(context.Context)) { wait(context.Background()) }
func (*bufferConn) Gone(func()) bool                { return false }
func (*bufferConn) Lend(use func(context.Context, net.Conn) error) error {
	return use(context.Background(), nil)
}

func newExecutor(t testing.TB, opts Options) *Executor {
	store, err := engine.Open(t.TempDir(), engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	if _, err := store.Lead(engine.LeadOptions{}); err != nil {
		t.Fatal(err)
	}
	opts.Memory = budget.New(1<<30, time.Minute)
	opts.Logger = slog.New(slog.DiscardHandler)
	e, err := NewExecutor(store, loneNode{}, opts)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// answer runs lines of words on a new connection from peer.
func answer(e *Executor, peer string, resp bool, lines string) string {
	var conn bufferConn
	s := e.NewSession(context.Background(), &conn, netip.MustParseAddrPort(peer), e.opts.Memory.NewAccount())
	defer s.Close()
	for line := range strings.SplitSeq(lines, "\n") {
		s.Handle(protocol.Request{Args: bytes.Split([]byte(line), []byte(" ")), RESP: resp})
	}
	_ = s.Flush()
	return conn.String()
}

const local = "127.0.0.1:1"

// samples returns a shortest and a longer request for each form, with filler
// for every argument.
func samples(filler string) (lines []string) {
	for _, g := range groups() {
		for _, f := range g.forms {
			name, sh := parseSyntax(f.syntax)
			for _, n := range []int{sh.min, min(sh.max, sh.min+max(sh.step, 2))} {
				lines = append(lines, name+strings.Repeat(" "+filler, n))
			}
		}
	}
	return lines
}

func TestEverySSDBCommandIsServed(t *testing.T) {
	table := newTable()
	for name := range strings.FieldsSeq(`get set del setx setnx getset getbit setbit countbit bitcount substr getrange strlen incr
		decr scan rscan keys rkeys exists ttl expire multi_exists multi_get multi_set multi_del hsize hget hset hdel hincr hdecr
		hclear hgetall hscan hrscan hkeys hvals hlist hrlist hexists hfix multi_hexists multi_hsize multi_hget multi_hset multi_hdel
		zrank zrrank zrange zrrange zsize zget zset zdel zincr zdecr zclear zfix zscan zrscan zkeys zlist zrlist zcount zsum zavg
		zremrangebyrank zremrangebyscore zexists zpop_front zpop_back multi_zexists multi_zsize multi_zget multi_zset multi_zdel
		qsize qfront qback qpush qpush_front qpush_back qpop qpop_front qpop_back qtrim_front qtrim_back qfix qclear qlist qrlist
		qslice qrange qget qset ping auth info version dbsize compact flushdb clear_binlog dump sync140 slaveof list_allow_ip
		add_allow_ip del_allow_ip list_deny_ip add_deny_ip del_deny_ip get_key_range get_kv_range set_kv_range ignore_key_range`) {
		if table.find([]byte(name)).ssdb == nil {
			t.Errorf("%s is missing", name)
		}
	}
}

func TestNothingRunsBeforeAuth(t *testing.T) {
	e := newExecutor(t, Options{Passwords: []string{"pw"}})
	for _, line := range samples("1") {
		if name := strings.Fields(line)[0]; slices.Contains([]string{"auth", "hello", "quit"}, name) {
			continue
		}
		if native, resp := answer(e, local, false, line), answer(e, local, true, line); !strings.HasPrefix(native, "6\nnoauth\n") || !strings.HasPrefix(resp, "-NOAUTH") {
			t.Errorf("%s: got %q and %q", line, native, resp)
		}
	}
}

// The engine panics on a name over binlog.MaxName, in whichever place it stands.
func TestNoNameIsTooLongToRefuse(t *testing.T) {
	e := newExecutor(t, Options{})
	long := strings.Repeat("n", binlog.MaxName+1)
	for _, line := range samples("1") {
		words := strings.Fields(line)
		for i := 1; i < len(words) && !strings.Contains(words[0], "kv_range"); i++ {
			line := strings.Join(slices.Concat(words[:i], []string{long}, words[i+1:]), " ")
			if answer(e, local, false, line) == "" || answer(e, local, true, line) == "" {
				t.Errorf("%s with a long argument %d: no reply", words[0], i)
			}
		}
	}
}

// FuzzCommands checks that any requests get one well-formed native reply each,
// and that none panics in either protocol.
func FuzzCommands(f *testing.F) {
	for _, filler := range []string{"1", "", "-1", "9223372036854775807", "-9223372036854775808"} {
		lines := slices.DeleteFunc(samples(filler), func(line string) bool { return strings.HasPrefix(line, "set_kv_range") })
		for some := range slices.Chunk(lines, 24) {
			f.Add(strings.Join(some, "\n"))
		}
	}
	f.Add("zadd z gt ch 1 a 2 b\nzrange z (1 +inf byscore rev limit 0 1\nset k v ex 1 nx get\nbitcount k 1 -2 bit")
	f.Add("multi\nrpush q a b c\nltrim q 1 1\nscan 0 match [a count 1\ndel q\nexec\nzscan z a 1 2 0 1\nsubstr k -1 -1")
	e := newExecutor(f, Options{SlowLog: 1})
	f.Fuzz(func(t *testing.T, lines string) {
		answer(e, local, true, lines)
		r := protocol.NewReader(strings.NewReader(answer(e, local, false, lines)), protocol.Limits{Arg: MaxValue, Args: MaxArgs, Request: 1 << 30})
		for line := range strings.SplitSeq(lines, "\n") {
			if reply, err := r.Read(); err != nil || reply.RESP {
				t.Fatalf("%q: %v", line, err)
			}
		}
		if reply, err := r.Read(); !errors.Is(err, io.EOF) {
			t.Fatalf("a reply too many: %q", reply.Args)
		}
	})
}

func TestIPFilter(t *testing.T) {
	for _, c := range []struct {
		allow, deny, addr string
		want              bool
	}{
		{"", "", "192.0.2.1", true},
		{"", "all", "192.0.2.1", false},
		{"192.0", "all", "192.0.2.1", true},
		{"192.0.", "", "::ffff:192.0.2.1", true},
		{"192.0", "192.0.2.1", "192.0.2.1", false},
		{"192.0.2.1", "", "192.0.2.10", false},
		{"192.0.2", "", "192.0.20.1", false},
		{"192.0.2.1 all", "", "192.0.2.9", true},
		{"", "2001:db8::/32", "2001:db8::1", false},
	} {
		f, err := newIPFilter(strings.Fields(c.allow), strings.Fields(c.deny))
		if err != nil || f.admits(netip.MustParseAddr(c.addr)) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
	if got := answer(newExecutor(t, Options{}), "192.0.2.1:1", true, "add_allow_ip all"); !strings.HasPrefix(got, "-NOPERM") {
		t.Errorf("a remote client changed the list: %q", got)
	}
}

func TestCursorsAreBoundedAndOutlastOtherScans(t *testing.T) {
	var c cursors
	p := place{after: strings.Repeat("k", 1000)}
	slow := c.save(place{after: "slow"})
	quick := c.save(p)
	for range 20_000 {
		if _, ok := c.load(quick); !ok {
			t.Fatal("lost the newest cursor")
		}
		quick = c.save(p)
	}
	if got, ok := c.load(slow); !ok || got.after != "slow" {
		t.Errorf("the slow scan's place: %v, %v", got, ok)
	}
	for range 20_000 {
		c.save(p)
	}
	if kept := len(c.open.newer) + len(c.open.older) + len(c.used.newer) + len(c.used.older); kept*len(p.after) > 4*cursorGeneration {
		t.Errorf("%d cursors are kept", kept)
	}
}
