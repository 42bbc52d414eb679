// These tests send the same random requests to this server and to a real SSDB or Redis,
// and compare the replies. The requests are defined in differential_grammar_test.go.

package server

import (
	"flag"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

var (
	seed      = flag.Uint64("seed", 1, "the random seed of the differential tests")
	pipelines = flag.Int("pipelines", 1500, "how many pipelines each differential test sends")
)

// compareReplies sends the same random pipelines to both servers, and fails at the first
// reply that differs. readReply reads one reply, and removes from it whatever is
// allowed to differ.
func compareReplies(
	t *testing.T,
	ours, theirs *testClient,
	nextPipeline func(*rand.Rand) [][]string,
	readReply func(client *testClient, request []string) string,
) {
	rng := rand.New(rand.NewPCG(*seed, 0))
	rounds := *pipelines
	if testing.Short() {
		rounds /= 10
	}
	for round := range rounds {
		requests := nextPipeline(rng)
		ours.send(requests...)
		theirs.send(requests...)
		for _, request := range requests {
			got := readReply(ours, request)
			want := readReply(theirs, request)
			if got != want {
				t.Fatalf("seed %d, round %d, %q:\n got %q\nwant %q\nin %q", *seed, round, request, got, want, requests)
			}
		}
	}
}

// roundTTL rounds a positive TTL to a multiple of 10,000 seconds, because time passes
// between the two servers' replies.
func roundTTL(number string, unitsPerSecond float64) string {
	if n, err := strconv.ParseFloat(number, 64); err == nil && n > 0 {
		return strconv.Itoa(int(math.Round(n / unitsPerSecond / 10_000)))
	}
	return number
}

func TestAgainstSSDB(t *testing.T) {
	theirs := dial(t, testkit.StartSSDB(t, testkit.SSDBOptions{}).Addr, false)
	ours := startServer(t).dialNative()
	compareReplies(t, ours, theirs, ssdbGrammar.pipeline, readNormalizedNativeReply)
}

func readNormalizedNativeReply(client *testClient, request []string) string {
	blocks := client.receiveBlocks()
	if request[0] == "ttl" {
		blocks[1] = roundTTL(blocks[1], 1)
	}
	return strings.Join(blocks, "|")
}

func TestAgainstRedis(t *testing.T) {
	theirs := dial(t, testkit.StartRedis(t), true)
	ours := startServer(t).dialRESP()
	compareReplies(t, ours, theirs, randomRedisPipeline, readNormalizedRESPReply)
}

// transactionEndings lists the ways to end a transaction. Semicolons separate requests.
// The last two make a mistake before EXEC: a GET without its key, and a nested MULTI.
var transactionEndings = commaList("EXEC, EXEC, EXEC, DISCARD, GET;EXEC, MULTI;EXEC")

// randomRedisPipeline returns random requests. About one pipeline in five is a
// transaction, and one in 200 empties the database.
func randomRedisPipeline(rng *rand.Rand) [][]string {
	requests := redisGrammar.pipeline(rng)
	switch choice := rng.IntN(200); {
	case choice == 0:
		requests = append(requests, words("FLUSHDB"))
	case choice < 40:
		ending := transactionEndings[rng.IntN(len(transactionEndings))]
		requests = slices.Insert(requests, 0, words("MULTI"))
		for request := range strings.SplitSeq(ending, ";") {
			requests = append(requests, words(request))
		}
	}
	return append(requests, redisNoTransactionGrammar.request(rng), redisNoTransactionGrammar.request(rng))
}

func readNormalizedRESPReply(client *testClient, request []string) string {
	reply := client.receive()
	switch request[0] {
	case "TTL":
		return roundTTL(reply[1:], 1)
	case "PTTL":
		return roundTTL(reply[1:], 1000)
	case "KEYS", "HKEYS", "HVALS", "SCAN":
		return sortBulkStrings(reply, 1)
	case "HGETALL":
		return sortBulkStrings(reply, 2)
	case "HSCAN":
		// The cursor loses its quotes, so that it is not paired with the first field.
		return sortBulkStrings(strings.Replace(reply, `["0" `, "[0 ", 1), 2)
	default:
		return reply
	}
}

var bulkStrings = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// sortBulkStrings normalizes a reply whose order Redis does not define. It sorts the
// bulk strings in groups of groupSize, so that a field stays with its value.
func sortBulkStrings(reply string, groupSize int) string {
	var groups []string
	for group := range slices.Chunk(bulkStrings.FindAllString(reply, -1), groupSize) {
		groups = append(groups, strings.Join(group, " "))
	}
	slices.Sort(groups)
	return bulkStrings.ReplaceAllString(reply, "_") + strings.Join(groups, ",")
}
