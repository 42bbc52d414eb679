package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
)

var testLimits = Limits{Arg: 100, Args: 5, Request: 200}

// readAll returns each request as text, and the error that ended the stream.
func readAll(src io.Reader, limits Limits) ([]string, error) {
	r := NewReader(src, limits)
	var out []string
	for {
		req, err := r.Read()
		if err != nil {
			return out, err
		}
		out = append(out, fmt.Sprintf("%v %q", req.RESP, req.Args))
	}
}

var goodStreams = map[string][]string{
	`a "\x41\n\"" 'b\'\n' ""` + "\n":      {`true ["a" "A\n\"" "b'\\n" ""]`},
	"3\nget\n1\nk\n\n":                    {`false ["get" "k"]`},
	"3\r\nset\r\n0\r\n\r\n2\n\r\n\n\r\n":  {`false ["set" "" "\r\n"]`},
	"*2\r\n$3\r\nGET\r\n$0\r\n\r\n":       {`true ["GET" ""]`},
	"\r\n*0\r\n  \r\nPING\r\n4\nping\n\n": {`true ["PING"]`, `false ["ping"]`},
	"set k \"a b\"\n":                     {`true ["set" "k" "a b"]`},
}

// None of these needs more bytes than it has to be refused.
var badStreams = map[string]string{
	"101\n":                    "limit of 100",
	"*1\r\n$101\r\n":           "limit of 100",
	"*6\r\n":                   "limit of 5 arguments",
	"*99999999999999999999":    "invalid length",
	"*1\r\n$-1\r\n":            "invalid length",
	"*1\r\n:1\r\n":             "expected '$'",
	"3\ngetx":                  "end of a line",
	"3x":                       "invalid length",
	"set \"k\n":                "quotes",
	"POST / HTTP/1.1\r\n":      "HTTP",
	"host: localhost\r\n":      "HTTP",
	strings.Repeat("a", 100):   "inline command is over",
	strings.Repeat("0\n\n", 6): "limit of 5 arguments",
	"100\n" + strings.Repeat("v", 100) + "\n100\n": "limit of 200 bytes",
}

func TestReaderSplitsRequests(t *testing.T) {
	for stream, want := range goodStreams {
		got, err := readAll(iotest.OneByteReader(strings.NewReader(stream)), testLimits)
		if !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", stream, got, err, want)
		}
	}
}

func TestReaderRefusesFromTheHeader(t *testing.T) {
	for stream, want := range badStreams {
		_, err := readAll(strings.NewReader(stream), testLimits)
		if !errors.Is(err, ErrProtocol) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", stream, err, want)
		}
	}
}

func TestBufferFollowsTheBytesThatArrive(t *testing.T) {
	limits := Limits{Arg: 8 << 20, Args: 5, Request: 9 << 20}
	r := NewReader(strings.NewReader("8000000\nabc"), limits)
	if _, err := r.Read(); !errors.Is(err, io.ErrUnexpectedEOF) || len(r.buf) != minBuffer {
		t.Fatalf("a promise of 8 MB: %v, with a buffer of %d", err, len(r.buf))
	}
	big := bytes.Repeat([]byte("v"), 1<<20)
	r = NewReader(bytes.NewReader(AppendPacket(nil, big)), limits)
	if req, err := r.Read(); err != nil || !bytes.Equal(req.Args[0], big) {
		t.Fatalf("a large value did not come through: %v", err)
	}
	if _, err := r.Read(); !errors.Is(err, io.EOF) || len(r.buf) > busyBuffer {
		t.Fatalf("after a large value: %v, with a buffer of %d", err, len(r.buf))
	}
}

// FuzzReader checks that the result does not depend on how the bytes are cut.
func FuzzReader(f *testing.F) {
	for stream := range goodStreams {
		f.Add([]byte(stream))
	}
	for stream := range badStreams {
		f.Add([]byte(stream))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole, wholeErr := readAll(bytes.NewReader(stream), testLimits)
		cut, cutErr := readAll(iotest.OneByteReader(bytes.NewReader(stream)), testLimits)
		if !slices.Equal(whole, cut) || wholeErr.Error() != cutErr.Error() {
			t.Fatalf("whole: %v, %v\nbyte by byte: %v, %v", whole, wholeErr, cut, cutErr)
		}
	})
}

func TestTrimFreesTheBufferBetweenLargeRequests(t *testing.T) {
	big := bytes.Repeat([]byte("v"), 3<<20)
	r := NewReader(bytes.NewReader(bytes.Repeat(AppendPacket(nil, big), 3)), Limits{Arg: 8 << 20, Args: 5, Request: 9 << 20})
	account := budget.New(64<<20, time.Minute).NewAccount()
	r.SetAccount(t.Context(), account)
	for range 3 {
		if req, err := r.Read(); err != nil || !bytes.Equal(req.Args[0], big) || account.Held() < 2<<20 {
			t.Fatalf("%v, with %d bytes paid for", err, account.Held())
		}
		r.Trim()
		account.Trim()
		if account.Held() > 0 {
			t.Fatalf("%d bytes are held between requests", account.Held())
		}
	}
}
