// These tests check the replies in SSDB's native protocol, both where they must match
// a real SSDB and where they differ on purpose. They also cover the expiry of keys.

package server

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// readRecording returns the requests in testdata/replies.txt, and the replies that a
// real SSDB 1.9.8 gave to them. Each line is a direction (> for a request) and then
// quoted blocks. For an error, only the status is recorded.
func readRecording(t *testing.T) (requests, replies [][]string) {
	text, err := os.ReadFile("testdata/replies.txt")
	must(t, err)
	for line := range strings.Lines(string(text)) {
		var blocks []string
		for rest := strings.TrimSpace(line[1:]); rest != ""; {
			quoted, err := strconv.QuotedPrefix(rest)
			must(t, err)
			block, _ := strconv.Unquote(quoted)
			blocks = append(blocks, block)
			rest = strings.TrimSpace(rest[len(quoted):])
		}
		if line[0] == '>' {
			requests = append(requests, blocks)
		} else {
			replies = append(replies, blocks)
		}
	}
	return requests, replies
}

// receiveBlocks returns the blocks of the next native reply, without the text of an error.
func (c *testClient) receiveBlocks() []string {
	reply, err := c.native.ReceiveReply()
	must(c.t, err)
	if reply.Err() != nil {
		return []string{reply.Status}
	}
	return append([]string{reply.Status}, reply.Values...)
}

func TestRecordedSSDBReplies(t *testing.T) {
	requests, replies := readRecording(t)
	for name, depth := range map[string]int{"one by one": 1, "pipelined": len(requests)} {
		t.Run(name, func(t *testing.T) {
			client := startServer(t).dialNative()
			for i, want := range replies {
				if i%depth == 0 {
					client.send(requests[i : i+depth]...)
				}
				if got := client.receiveBlocks(); !slices.Equal(got, want) {
					t.Fatalf("request %d, %q: got %q, want %q", i, requests[i], got, want)
				}
			}
		})
	}
}

func TestNativeRepliesThatDifferFromSSDB(t *testing.T) {
	startServer(t).dialNative().script(`
		set '' v                               => error a key, name, field or member must have 1 to 255 bytes
		multi_set a 1 '' 2                     => error ...
		hset h ` + strings.Repeat("f", 256) + ` v => error ...
		qpush '' v                             => error ...
		get ` + strings.Repeat("k", 65536) + ` => error a key, name, field or member may have at most 65535 bytes
		get a                                  => not_found
		set k v EX 10                          => client_error wrong number of arguments; use: set key value
		incr n abc                             => client_error value is not an integer or out of range
		scan '' '' abc                         => client_error ...
		incr n 9223372036854775807             => ok 9223372036854775807
		incr n                                 => error increment or decrement would overflow
		decr m -9223372036854775808            => error ...
		setx k v 9223372036854775807           => client_error invalid expire time...
		setbit k 268435456 1                   => client_error bit offset is out of range...
		multi_zset z a 1 b 2.5                 => client_error scores are 64-bit integers...
		zset z a 9007199254740993.5            => client_error scores are 64-bit integers...
		zsize z                                => ok 0
		multi_zset z a 9223372036854775807 b 1 => ok 2
		zsum z '' ''                           => error the sum, 9223372036854775808, would overflow 64 bits
		zrscan z '' '' '' 18446744073709551615 => ok a 9223372036854775807 b 1
		zscan z '' '' '' 1 -1                  => ok a 9223372036854775807
		set ` + "\xff\xffx" + ` v              => ok 1
		rkeys '' '' 1                          => ok ` + "\xff\xffx" + `
		setx t v 100                           => ok 1
		zlist '' '' -1                         => ok z
		nosuch                                 => client_error Unknown Command: nosuch
		mget a                                 => client_error Unknown Command: mget
		clear_binlog                           => error the binlog trims itself...`)
}

func TestDeadlines(t *testing.T) {
	var nowMillis atomic.Int64
	nowMillis.Store(1_800_000_000_000)
	ts := new(testServer)
	ts.engineOptions.Now = func() time.Time { return time.UnixMilli(nowMillis.Load()) }
	ts.start(t)
	native := ts.dialNative()
	resp := ts.dialRESP()
	native.script(`
		setx a 1 10 => ok 1
		set a 2     => ok 1
		incr a      => ok 3
		setx b 1 0  => ok 1
		get b       => not_found
		expire b 5  => ok 0`)
	resp.script(`
		SET c 1 PX 10000             => +OK
		SET d 1 EX 10                => +OK
		SET d 2                      => +OK
		SET e 1 EXAT 1800000010      => +OK
		SET e 2 KEEPTTL              => +OK
		PSETEX f 10000 1             => +OK
		PERSIST f                    => :1
		HSET h f v                   => :1
		EXPIRE h 10                  => -ERR only strings can expire here, and this key is a hash
		TTL h                        => :-1`)

	nowMillis.Add(1400)
	native.script(`ttl a => ok 8`)
	resp.script("TTL a => :9\nPTTL e => :8600")

	nowMillis.Add(8600)
	native.script(`
		keys '' '' -1 => ok d f
		ttl a         => ok -1
		incr a        => ok 1
		ttl a         => ok -1`)
	resp.script("TTL c => :-2\nDBSIZE => :4")
}
