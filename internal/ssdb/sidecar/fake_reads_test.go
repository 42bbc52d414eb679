package sidecar

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// read runs a request that changes nothing. These are the reads of SSDB that the
// sidecar and the tests use.
func (d *fakeData) read(request []string) []string {
	out := []string{"ok"}
	get := func(key string) []string {
		if value, ok := d.rows[key]; ok {
			return append(out, value)
		}
		return []string{"not_found"}
	}
	scan := func(prefix, after, through, limit string) {
		for _, key := range d.keysAfter(prefix, prefix+after, int(leadingInteger(limit))) {
			if through == "" || key <= prefix+through {
				out = append(out, key[len(prefix):], d.rows[key])
			}
		}
	}
	switch request[0] {
	case "ignore_key_range":
	case "info":
		if d.lateMaxSeq && d.shownMaxSeq < d.maxSeq {
			d.shownMaxSeq = d.maxSeq - 1
		} else {
			d.shownMaxSeq = d.maxSeq
		}
		binlogs := fmt.Sprintf("    capacity : 1\n    min_seq  : 0\n    max_seq  : %d", d.shownMaxSeq)
		return append(out, "ssdb-server", "binlogs", binlogs)
	case "get":
		return get("k" + request[1])
	case "hget":
		return get(storedFieldKey(request[1], request[2]))
	case "zget":
		return get(storedMemberKey(request[1], request[2]))
	case "multi_zget":
		for _, member := range request[2:] {
			if score, ok := d.rows[storedMemberKey(request[1], member)]; ok {
				out = append(out, member, score)
			}
		}
	case "scan", "keys":
		scan("k", request[1], request[2], request[3])
	case "hscan":
		scan(storedFieldKey(request[1], ""), request[2], request[3], request[4])
	case "hgetall":
		scan(storedFieldKey(request[1], ""), "", "", "-1")
	case "zscan":
		return append(out, d.zscan(request[1], request[2], request[3], int(leadingInteger(request[5])))...)
	case "hlist", "qlist", "zlist":
		return append(out, d.listNames(listedTags[request[0]], request[1], int(leadingInteger(request[3])))...)
	case "qsize":
		s, ok := d.queues[request[1]]
		if !ok {
			return append(out, "0")
		}
		return append(out, strconv.FormatInt(s.len(), 10))
	case "qslice":
		return append(out, d.qslice(request[1], request[2], request[3])...)
	default:
		return []string{"client_error", "Unknown Command: " + request[0]}
	}
	return out
}

// listedTags has the first byte of the stored keys whose names each command lists.
var listedTags = map[string]string{"hlist": "h", "qlist": "q", "zlist": "s"}

// listNames returns up to limit names of one type that sort above after.
func (d *fakeData) listNames(tag, after string, limit int) []string {
	names := map[string]bool{}
	for _, key := range d.keysAfter(tag, tag, -1) {
		if name := key[2 : 2+key[1]]; name > after {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))[:min(len(names), limit)]
}

// qslice returns the items between two offsets. Like SSDB, it stops at the first one
// that is missing.
func (d *fakeData) qslice(name, from, to string) (items []string) {
	if _, exists := d.queues[name]; !exists {
		return nil
	}
	for index := d.index(name, from); index <= d.index(name, to); index++ {
		item, exists := d.rows[storedItemKey(name, index)]
		if !exists {
			break
		}
		items = append(items, item)
	}
	return items
}

// zscan returns up to limit members with their scores, from after the given ones.
func (d *fakeData) zscan(name, member, score string, limit int) (out []string) {
	// A sort key is the score, with its sign bit flipped and in 20 digits, and then the member.
	const scoreDigits = 20
	sortKey := func(member, score string) string {
		return fmt.Sprintf("%0*d%s", scoreDigits, uint64(leadingInteger(score))^1<<63, member)
	}

	// The prefix ends before the byte with the member's length.
	prefix := storedMemberKey(name, "")
	prefix = prefix[:len(prefix)-1]
	var found []string
	for _, key := range d.keysAfter(prefix, prefix, -1) {
		if candidate := sortKey(key[len(prefix)+1:], d.rows[key]); score == "" || candidate > sortKey(member, score) {
			found = append(found, candidate)
		}
	}
	slices.Sort(found)

	for _, key := range found[:min(len(found), limit)] {
		member := key[scoreDigits:]
		score := leadingInteger(d.rows[storedMemberKey(name, member)])
		out = append(out, member, strconv.FormatInt(score, 10))
	}
	return out
}
