// This file generates the random requests of the differential tests.

package server

import (
	"math/rand/v2"
	"strings"
)

// A grammar generates random requests from templates such as "set K ?V". A word that
// is a key of pools is replaced by a random entry of that pool. If the word ends in S,
// the entry is itself a template. A word that begins with ? is left out half the time.
type grammar struct {
	templates []string
	pools     map[string][]string
}

func (g grammar) request(rng *rand.Rand) []string {
	return g.expand(rng, g.templates[rng.IntN(len(g.templates))])
}

func (g grammar) expand(rng *rand.Rand, template string) (args []string) {
	for _, word := range words(template) {
		word, optional := strings.CutPrefix(word, "?")
		switch pool := g.pools[word]; {
		case optional && rng.IntN(2) == 0:
			// The word is left out.
		case pool == nil:
			args = append(args, word)
		case strings.HasSuffix(word, "S"):
			args = append(args, g.expand(rng, pool[rng.IntN(len(pool))])...)
		default:
			args = append(args, pool[rng.IntN(len(pool))])
		}
	}
	return args
}

// pipeline returns 1 to 12 random requests.
func (g grammar) pipeline(rng *rand.Rand) [][]string {
	var requests [][]string
	for range 1 + rng.IntN(12) {
		requests = append(requests, g.request(rng))
	}
	return requests
}

// commaList splits text at commas, and trims the white space around each part.
func commaList(text string) []string {
	list := strings.Split(text, ",")
	for i := range list {
		list[i] = strings.TrimSpace(list[i])
	}
	return list
}

var indexes = words("0 0 1 2 3 5 9 100 -1 -1 -2 -3 -6 -100")

var ssdbKeys = []string{"a", "ab", "b", "B", "c d", "x\r\ny", "\x00z", "键", "user:1", "user:10", "user:2"}

// ssdbGrammar generates requests of SSDB's native protocol.
var ssdbGrammar = grammar{
	templates: commaList(`
		get K, set K V, setx K V T, setnx K V, getset K V, del K, exists K, incr K ?N, decr K ?N, expire K T,
		ttl K, strlen K, substr K ?I ?I, getrange K ?I ?I, getbit K O, setbit K O ON, countbit K ?I ?I,
		bitcount K ?I ?I, scan E E L, rscan E E L, keys E E L, rkeys E E L, multi_get K ?K ?K,
		multi_exists K ?K, multi_set K V ?K ?V, multi_del K ?K, hget C K, hset C K V, hset C K V, hdel C K,
		hexists C K, hincr C K ?N, hdecr C K ?N, hsize C, hgetall C, hfix C, hscan C E E L, hrscan C E E L,
		hkeys C E E L, hvals C E E L, hlist D D L, hrlist D D L, multi_hget C K ?K, multi_hexists C K ?K,
		multi_hsize C ?C, multi_hset C K V K V K V, multi_hdel C K ?K, zget C K, zset C K N, zset C K N,
		zdel C K, zexists C K, zincr C K ?N, zdecr C K ?N, zsize C, zrank C K, zrrank C K, zrange C I L,
		zrrange C I L, zscan C E Z Z L, zrscan C E Z Z L, zscan C E Z Z P P, zrscan C E Z Z P P,
		zkeys C E Z Z L, zcount C Z Z, zsum C Z Z, zavg C Z Z, zlist D C L, zrlist C D L, multi_zget C K ?K,
		multi_zexists C K ?K, multi_zsize C ?C, multi_zset C K N K N K N, multi_zset C K N K N K N,
		multi_zdel C K ?K, qpush C V V V, qpush_back C V ?V ?V, qpush_front C V V ?V, qfront C, qback C,
		qget C I, qset C I V, qslice C I I, qrange C I I, qrange C I L, qsize C, qlist D D L, qrlist D D L,
		qfix C, qpop C, ping, get, hset C K, REMOVES, REMOVES, REMOVES`),
	pools: map[string][]string{
		// K is a key, field or member, and E is one end of a range of them.
		"K": ssdbKeys,
		"E": append([]string{"", "", "", "", "user:", "aa"}, ssdbKeys...),
		// C is the name of a container, and D is one end of a range of names.
		"C": words("m n nn n= 名"),
		"D": words("'' '' m n nn o"),
		// V is a value, N is a score or an increment, and Z is one end of a range of scores.
		"V": {"", "v", "0", "7", "-12", "+5", "007", "hello world", "\x00\xfe\n\n", "9007199254740993"},
		"N": words("0 1 1 5 -3 -40 100 1700000000000"),
		"Z": words("'' '' 0 1 5 -3 -40 100 1700000000000"),
		// I is an index, L is a limit, and P is the offset or the size of a page.
		"I": indexes,
		"L": words("0 1 2 3 100 -1 18446744073709551615"),
		"P": words("0 1 2 5"),
		// O is a bit's offset, ON is its value, and T is a TTL.
		"O":  words("0 1 7 8 30 100"),
		"ON": words("0 1 1 2"),
		"T":  words("100000 200000"),
		"REMOVES": commaList(`hclear C, zclear C, qclear C, zremrangebyrank C I I, zremrangebyscore C Z Z,
			zpop_front C L, zpop_back C L, qpop_front C ?L, qpop_back C ?L, qtrim_front C ?L, qtrim_back C ?L`),
	},
}

var redisPools = map[string][]string{
	// K, H, Z and Q name a string, a hash, a sorted set and a list. No name is used for
	// two types, because Redis would answer WRONGTYPE where ssdbjet has namespaces.
	"K": {"", "a", "ab", "c d", "x\r\ny", "\xff", "user:1", "user:2"},
	"H": words("h1 h2"),
	"Z": words("z1 z2"),
	"Q": words("q1 q2"),
	// F is a field or member, V is a value, and N is an increment.
	"F": {"", "a", "ab", "b", "B", "\xff\xff", "键", "f*"},
	"V": {"", "v", "0", "7", "-12", "+5", "007", "hello world", "\x00\xfe\n\n", "9223372036854775807"},
	"N": words("0 1 5 -3 100 1700000000000 -9223372036854775808 x +1 1.0"),
	// C is a score, and B is one end of a range of scores.
	"C": words("0 1 1 2 5 -3 -40 100 3.0 1e2 +4 x"),
	"B": words("-inf -inf +inf inf (-inf (+inf 0 1 (1 5 (5 -3 (-3 2.5 (2.5 -3.5 100 1e30 -1e30 x"),
	// I is an index, L is a limit, O is a bit's offset, and ON is its value.
	"I":  indexes,
	"L":  words("0 1 2 5 -1"),
	"O":  words("0 1 7 8 30 100 -1 x"),
	"ON": words("0 1 1 2"),
	// T is a TTL, and AT is a deadline.
	"T":  words("100000 100000 0 -1 x 9223372036854775807"),
	"AT": words("4000000000 4100000000 1 0"),
	// These are the options of various commands.
	"WHEN": words("NX xx GT LT"),
	"FLAG": words("NX XX gt LT CH INCR"),
	"UNIT": words("BYTE bit BIT"),
	"IF":   words("NX XX"),
	"GLOB": words(`* * user:* ?? [a-h]* *[^1] \a* z? f\* '' a*b`),
	// These pools hold templates.
	"ANYS": words("K K H Z Q"),
	"OPTS": commaList(`NX, XX, get, GET, KEEPTTL, EX T, PX 100000000, EXAT 4000000000, PXAT 4100000000000,
		EX, nonsense`),
	"LIMITS": commaList("LIMIT L L, limit 0 L, LIMIT 1"),
	"REMOVES": commaList(`DEL ANYS ?ANYS, UNLINK ANYS, ZREMRANGEBYRANK Z I I, ZREMRANGEBYSCORE Z B B,
		LTRIM Q I I, ZPOPMIN Z ?L, ZPOPMAX Z ?L`),
}

// redisGrammar generates Redis requests whose replies must match exactly.
var redisGrammar = grammar{
	pools: redisPools,
	templates: commaList(`
		GET K, SET K V, SET K V OPTS ?OPTS ?OPTS, SETEX K T V, PSETEX K 100000000 V, SETNX K V, GETSET K V,
		GETDEL K, APPEND K V, MGET K ?K ?K, MSET K V K V, INCR K, DECR K, INCRBY K N, DECRBY K N, STRLEN K,
		GETRANGE K I I, SUBSTR K I I, GETBIT K O, SETBIT K O ON, BITCOUNT K, BITCOUNT K I I ?UNIT,
		EXPIRE K T ?IF, EXPIREAT K AT ?WHEN ?WHEN, PEXPIRE K 100000000, PEXPIREAT K 4000000000000, PERSIST ANYS,
		HGET H F, HSET H F V, HSET H F V F V, HMSET H F V, HSETNX H F V, HMGET H F ?F, HDEL H F ?F, HEXISTS H F,
		HINCRBY H F N, HLEN H, HSTRLEN H F, ZADD Z C F, ZADD Z C F C F C F, ZADD Z FLAG ?FLAG C F,
		ZADD Z ?FLAG C F C F, ZINCRBY Z C F, ZREM Z F ?F, ZSCORE Z F, ZMSCORE Z F F, ZCARD Z, ZRANK Z F,
		ZREVRANK Z F, ZCOUNT Z B B, ZRANGE Z I I ?REV ?WITHSCORES, ZRANGE Z I I LIMITS,
		ZRANGE Z B B BYSCORE ?REV ?LIMITS ?withscores, ZREVRANGE Z I I ?WITHSCORES,
		ZRANGEBYSCORE Z B B ?WITHSCORES ?LIMITS, ZREVRANGEBYSCORE Z B B ?LIMITS ?WITHSCORES, LPUSH Q V V ?V,
		RPUSH Q V V ?V, LPOP Q ?L, RPOP Q ?L, LLEN Q, LINDEX Q I, LSET Q I V, LRANGE Q I I,
		EXISTS ANYS ?ANYS ?ANYS, TYPE ANYS, DBSIZE, PING ?V, ECHO V, SELECT 0, REMOVES, REMOVES`),
}

// redisNoTransactionGrammar generates requests that the test keeps out of transactions.
// Most of their replies must be normalized, which cannot be done inside EXEC's reply.
var redisNoTransactionGrammar = grammar{
	pools: redisPools,
	templates: commaList(`
		TTL ANYS, PTTL ANYS, KEYS GLOB, HGETALL H, HKEYS H, HVALS H, GET, GET K K, SCAN 0 COUNT 100 MATCH GLOB,
		SCAN 0 COUNT 100 TYPE list, SCAN 0 COUNT 0, SCAN x, HSCAN H 0 MATCH GLOB, ZSCAN Z 0 MATCH GLOB,
		MSET K V K, HSET H F V F, EXEC, DISCARD`),
}
