package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file collects the surface facts about client commands, in both protocols.

// clientRequest is a client command with its arguments.
type clientRequest struct {
	// protocol is "native" or "resp".
	protocol string
	args     []string
}

// requestFact matches a fact that observeRequests records.
var requestFact = regexp.MustCompile(`^request (\w+) (\[.*\]) gets `)

// requestsIn extracts the requests from those facts that observeRequests recorded.
func requestsIn(t *testing.T, facts []string) []clientRequest {
	var requests []clientRequest
	for _, fact := range facts {
		match := requestFact.FindStringSubmatch(fact)
		if match == nil {
			continue
		}
		request := clientRequest{protocol: match[1]}
		if err := json.Unmarshal([]byte(match[2]), &request.args); err != nil {
			t.Fatalf("%s: %v", fact, err)
		}
		requests = append(requests, request)
	}
	return requests
}

// observeRequests records the kind of reply that each request gets from an empty master. The server's own
// tests check the values in the replies.
func (s *surface) observeRequests(requests []clientRequest) {
	n := startNodeWith(s.t, s.program)
	defer n.stop()
	cleaner := n.client()
	for _, request := range requests {
		testkit.MustDo(s.t, cleaner, "flushdb")
		replyKind := nativeReplyKind
		if request.protocol == "resp" {
			replyKind = respReplyKind
		}
		if kind := replyKind(n, request.args); kind != notUnderstood {
			args, _ := json.Marshal(request.args) // Strings always encode.
			s.record("request %s %s gets %s", request.protocol, args, kind)
		}
	}
}

// These are the two kinds of error reply. A later build may succeed where a release gave either.
const (
	notUnderstood = "not understood"
	otherError    = "an error"
)

// errorKind tells a request that the server does not know from one that it knows but refuses.
func errorKind(text string) string {
	for _, phrase := range []string{"unknown command", "wrong number of arguments", "syntax error"} {
		if strings.Contains(strings.ToLower(text), phrase) {
			return notUnderstood
		}
	}
	return otherError
}

// nativeReplyKind sends a request in SSDB's protocol, and classifies the reply.
func nativeReplyKind(n *node, args []string) string {
	client := n.client()
	defer client.Close()
	reply, err := client.Do(n.t.Context(), args...)
	if err != nil {
		n.t.Fatalf("%q: %v", args, err)
	}

	if reply.Status == "error" || reply.Status == "client_error" {
		return errorKind(strings.Join(reply.Values, " "))
	}
	if args[0] == "dump" || args[0] == "sync140" {
		return "a stream"
	}
	return reply.Status
}

// respReplyKind sends a request in RESP, and classifies the reply by its first line.
func respReplyKind(n *node, args []string) string {
	conn, err := net.Dial("tcp", n.addr)
	if err != nil {
		n.t.Fatal(err)
	}
	defer conn.Close()

	if err := conn.SetDeadline(time.Now().Add(testkit.WaitTimeout)); err != nil {
		n.t.Fatal(err)
	}
	request := redcon.AppendArray(nil, len(args))
	for _, arg := range args {
		request = redcon.AppendBulkString(request, arg)
	}

	if _, err := conn.Write(request); err != nil {
		n.t.Fatal(err)
	}
	line, err := bufio.NewReader(io.LimitReader(conn, 1024)).ReadString('\n')
	if err != nil {
		n.t.Fatalf("%q: %v", args, err)
	}

	if line[0] == '-' {
		return errorKind(line)
	}
	if line[1:] == "-1\r\n" && line[0] != ':' {
		return "nil"
	}
	return map[byte]string{'+': "a status", ':': "an integer", '$': "a string", '*': "an array"}[line[0]]
}

// exampleArguments replace the placeholders in a command's syntax. Any other word in lower case becomes
// "1". None of these values changes the reply to a later request.
var exampleArguments = map[string][]string{
	"rule":    {"127.0.0.2"},
	"channel": {"+switch-master"},
	"user":    {"default"},
	"...":     {},
}

// explicitExamples are used in place of the syntax for commands that have subcommands, or that would
// change the node permanently.
var explicitExamples = map[string][]string{
	"jet":          {"jet status"},
	"info":         {"info", "info cmd", "info leveldb", "info range"},
	"slaveof":      {"slaveof id 127.0.0.1 no-port"},
	"set_kv_range": {"set_kv_range  "},
	"add_allow_ip": {"add_allow_ip 127.0.0.1"},
	"sync140":      {"sync140 0  sync"},
	"catchup":      {"catchup", "catchup 60000"},
	"CATCHUP":      {"CATCHUP", "CATCHUP 60000"},
	"JET":          {"JET status"},
	"SELECT":       {"SELECT 0"},
	"CLIENT":       {"CLIENT ID", "CLIENT GETNAME", "CLIENT SETNAME a", "CLIENT SETINFO LIB-NAME a"},
	"SLOWLOG":      {"SLOWLOG GET", "SLOWLOG GET 1", "SLOWLOG LEN", "SLOWLOG RESET"},
	"CONFIG":       {"CONFIG GET save"},
	"COMMAND":      {"COMMAND COUNT", "COMMAND LIST"},
	"SCAN":         {"SCAN 0", "SCAN 0 MATCH * COUNT 1 TYPE string"},
	"HSCAN":        {"HSCAN 1 0", "HSCAN 1 0 MATCH * COUNT 1"},
	"ZSCAN":        {"ZSCAN 1 0", "ZSCAN 1 0 MATCH * COUNT 1"},
	"SENTINEL": {
		"SENTINEL GET-MASTER-ADDR-BY-NAME main", "SENTINEL MASTERS", "SENTINEL MASTER main",
		"SENTINEL REPLICAS main", "SENTINEL SENTINELS main",
	},
}

var (
	documentedSyntax = regexp.MustCompile("(?m)^\\| `([^`]+)` \\|")
	// innermostOption matches a pair of brackets that contains no other brackets.
	innermostOption = regexp.MustCompile(`\[([^\[\]]*)\]`)
)

// documentedRequests returns requests for each command and option in a release's manual, which is
// generated from its command table. The manual is read from the release's own source tree, so the path is
// the one that release 1 used.
func documentedRequests(t *testing.T, release testkit.Release) []clientRequest {
	manual, err := os.ReadFile(filepath.Join(release.Source(t), "docs", "commands.md"))
	if err != nil {
		t.Fatal(err)
	}

	var requests []clientRequest
	for _, match := range documentedSyntax.FindAllStringSubmatch(string(manual), -1) {
		syntax := strings.ReplaceAll(match[1], `\|`, "|")
		for _, args := range exampleRequests(syntax) {
			// SSDB's commands are in lower case, and are served over RESP too.
			if args[0] == strings.ToLower(args[0]) {
				requests = append(requests, clientRequest{"native", args})
			}
			requests = append(requests, clientRequest{"resp", args})
		}
	}
	return requests
}

// exampleRequests returns requests that use every part of a syntax.
func exampleRequests(syntax string) [][]string {
	var requests [][]string
	if examples, ok := explicitExamples[strings.Fields(syntax)[0]]; ok {
		for _, example := range examples {
			requests = append(requests, strings.Split(example, " "))
		}
		return requests
	}

	for _, form := range expandOptions(syntax) {
		words := strings.Fields(form)
		args := []string{words[0]}
		for _, word := range words[1:] {
			if example, ok := exampleArguments[word]; ok {
				args = append(args, example...)
			} else if word == strings.ToUpper(word) {
				args = append(args, word)
			} else {
				args = append(args, "1")
			}
		}
		requests = append(requests, args)
	}
	return requests
}

// expandOptions returns every way to include or omit the bracketed parts of a syntax.
func expandOptions(syntax string) []string {
	at := innermostOption.FindStringSubmatchIndex(syntax)
	if at == nil {
		return []string{strings.Join(strings.Fields(syntax), " ")}
	}
	var forms []string
	choices := strings.Split(syntax[at[2]:at[3]], "|")
	for _, choice := range append(choices, "") {
		forms = append(forms, expandOptions(syntax[:at[0]]+choice+syntax[at[1]:])...)
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}
