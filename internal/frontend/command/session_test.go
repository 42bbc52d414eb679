package command

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

func TestNothingRunsBeforeAuth(t *testing.T) {
	e := newExecutor(t, Options{Passwords: []string{"pw"}})
	for _, line := range sampleRequests("1") {
		if name := strings.Fields(line)[0]; slices.Contains([]string{"auth", "hello", "quit"}, name) {
			continue
		}
		native := repliesTo(e, localAddr, overNative, line)
		resp := repliesTo(e, localAddr, overRESP, line)
		if !strings.HasPrefix(native, "6\nnoauth\n") || !strings.HasPrefix(resp, "-NOAUTH") {
			t.Errorf("%s: got %q and %q", line, native, resp)
		}
	}
}

// The engine panics on a name that is longer than binlog.MaxName, so no command may
// pass one on, whichever argument it is.
func TestOverlongArgumentAlwaysGetsAReply(t *testing.T) {
	e := newExecutor(t, Options{})
	long := strings.Repeat("n", binlog.MaxName+1)
	for _, sample := range sampleRequests("1") {
		words := strings.Fields(sample)
		if strings.Contains(words[0], "kv_range") { // A key range would shield the other commands.
			continue
		}
		for i := 1; i < len(words); i++ {
			line := strings.Join(slices.Concat(words[:i], []string{long}, words[i+1:]), " ")
			if repliesTo(e, localAddr, overNative, line) == "" || repliesTo(e, localAddr, overRESP, line) == "" {
				t.Errorf("%s with a long argument %d: no reply", words[0], i)
			}
		}
	}
}

func TestRemoteClientCannotChangeIPFilter(t *testing.T) {
	e := newExecutor(t, Options{})
	if got := repliesTo(e, "192.0.2.1:1", overRESP, "add_allow_ip all"); !strings.HasPrefix(got, "-NOPERM") {
		t.Errorf("a remote client changed the list: %q", got)
	}
}

// FuzzCommands checks that no request panics in either protocol, and that each gets
// exactly one well-formed reply in the native protocol.
func FuzzCommands(f *testing.F) {
	setsKeyRange := func(line string) bool { return strings.HasPrefix(line, "set_kv_range") }
	for _, filler := range []string{"1", "", "-1", "9223372036854775807", "-9223372036854775808"} {
		lines := slices.DeleteFunc(sampleRequests(filler), setsKeyRange)
		for pipeline := range slices.Chunk(lines, 24) {
			f.Add(strings.Join(pipeline, "\n"))
		}
	}
	f.Add("zadd z gt ch 1 a 2 b\nzrange z (1 +inf byscore rev limit 0 1\nset k v ex 1 nx get\nbitcount k 1 -2 bit")
	f.Add("multi\nrpush q a b c\nltrim q 1 1\nscan 0 match [a count 1\ndel q\nexec\nzscan z a 1 2 0 1\nsubstr k -1 -1")

	e := newExecutor(f, Options{SlowLog: 1})
	limits := protocol.Limits{Arg: spec.MaxValue, Args: spec.MaxArgs, Request: 1 << 30}
	f.Fuzz(func(t *testing.T, lines string) {
		repliesTo(e, localAddr, overRESP, lines)

		// A native reply has the same format as a request, so the Reader can parse it.
		replies := repliesTo(e, localAddr, overNative, lines)
		reader := protocol.NewReader(strings.NewReader(replies), limits)
		for line := range strings.SplitSeq(lines, "\n") {
			if packet, err := reader.Read(); err != nil || packet.RESP {
				t.Fatalf("%q: %v", line, err)
			}
		}
		if packet, err := reader.Read(); !errors.Is(err, io.EOF) {
			t.Fatalf("a reply too many: %q", packet.Args)
		}
	})
}
