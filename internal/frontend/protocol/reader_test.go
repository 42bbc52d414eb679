// These tests check that the Reader splits a stream into requests in either protocol,
// refuses bad input early, and keeps its buffer no larger than it needs.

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

var (
	testLimits  = Limits{Arg: 100, Args: 5, Request: 200}
	largeLimits = Limits{Arg: 8 << 20, Args: 5, Request: 9 << 20}
)

// readAll returns each request as text, and the error that ended the stream.
func readAll(src io.Reader, limits Limits) ([]string, error) {
	reader := NewReader(src, limits)
	var out []string
	for {
		req, err := reader.Read()
		if err != nil {
			return out, err
		}
		out = append(out, fmt.Sprintf("%v %q", req.RESP, req.Args))
	}
}

// validStreams maps an input to the requests in it, as readAll writes them. True or
// false says whether the request is in RESP.
var validStreams = map[string][]string{
	`a "\x41\n\"" 'b\'\n' ""` + "\n":      {`true ["a" "A\n\"" "b'\\n" ""]`},
	"3\nget\n1\nk\n\n":                    {`false ["get" "k"]`},
	"3\r\nset\r\n0\r\n\r\n2\n\r\n\n\r\n":  {`false ["set" "" "\r\n"]`},
	"*2\r\n$3\r\nGET\r\n$0\r\n\r\n":       {`true ["GET" ""]`},
	"\r\n*0\r\n  \r\nPING\r\n4\nping\n\n": {`true ["PING"]`, `false ["ping"]`},
	"set k \"a b\"\n":                     {`true ["set" "k" "a b"]`},
}

// invalidStreams maps an input to a part of the error that it must cause. The Reader
// must refuse each from these bytes alone, without waiting for the rest of the request.
var invalidStreams = map[string]string{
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
	for stream, want := range validStreams {
		got, err := readAll(iotest.OneByteReader(strings.NewReader(stream)), testLimits)
		if !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", stream, got, err, want)
		}
	}
}

func TestReaderRefusesBadInputWithoutReadingMore(t *testing.T) {
	for stream, want := range invalidStreams {
		_, err := readAll(strings.NewReader(stream), testLimits)
		if !errors.Is(err, ErrProtocol) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", stream, err, want)
		}
	}
}

func TestBufferGrowsOnlyAsBytesArrive(t *testing.T) {
	reader := NewReader(strings.NewReader("8000000\nabc"), largeLimits)
	if _, err := reader.Read(); !errors.Is(err, io.ErrUnexpectedEOF) || len(reader.buf) != minBuffer {
		t.Fatalf("a header that announces 8 MB: %v, with a buffer of %d", err, len(reader.buf))
	}

	big := bytes.Repeat([]byte("v"), 1<<20)
	reader = NewReader(bytes.NewReader(AppendPacket(nil, big)), largeLimits)
	if req, err := reader.Read(); err != nil || !bytes.Equal(req.Args[0], big) {
		t.Fatalf("a large value did not come through: %v", err)
	}
	if _, err := reader.Read(); !errors.Is(err, io.EOF) || len(reader.buf) > busyBuffer {
		t.Fatalf("after a large value: %v, with a buffer of %d", err, len(reader.buf))
	}
}

// FuzzReader checks that the result does not depend on how the input is split into reads.
func FuzzReader(f *testing.F) {
	for stream := range validStreams {
		f.Add([]byte(stream))
	}
	for stream := range invalidStreams {
		f.Add([]byte(stream))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		atOnce, atOnceErr := readAll(bytes.NewReader(stream), testLimits)
		byByte, byByteErr := readAll(iotest.OneByteReader(bytes.NewReader(stream)), testLimits)
		if !slices.Equal(atOnce, byByte) || atOnceErr.Error() != byByteErr.Error() {
			t.Fatalf("at once: %v, %v\nbyte by byte: %v, %v", atOnce, atOnceErr, byByte, byByteErr)
		}
	})
}

func TestTrimFreesTheBufferBetweenLargeRequests(t *testing.T) {
	big := bytes.Repeat([]byte("v"), 3<<20)
	threeRequests := bytes.Repeat(AppendPacket(nil, big), 3)
	reader := NewReader(bytes.NewReader(threeRequests), largeLimits)
	account := budget.New(64<<20, time.Minute).NewAccount()
	reader.SetAccount(t.Context(), account)
	for range 3 {
		req, err := reader.Read()
		if err != nil || !bytes.Equal(req.Args[0], big) || account.Held() < 2<<20 {
			t.Fatalf("%v, with %d bytes charged to the account", err, account.Held())
		}
		reader.Trim()
		account.Trim()
		if account.Held() > 0 {
			t.Fatalf("%d bytes are held between requests", account.Held())
		}
	}
}
