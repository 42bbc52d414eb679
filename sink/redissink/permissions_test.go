package redissink

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
)

func TestMissingPermissionsAreNamed(t *testing.T) {
	env := newTestEnv(t)
	env.do("ACL", "SETUSER", "sink", "on", ">pw", "~*", "+@all", "-@dangerous")
	env.addr = "sink:pw@" + env.addr
	_, err := env.newTarget("").Checkpoint(t.Context())
	env.wantError(err, "+info")

	env.do("ACL", "SETUSER", "sink", "+info", "-zadd")
	env.restartTarget("")
	env.wantError(env.target.Apply(t.Context(), eventtest.CopyBatch(member("z", "m", "1"))), "+zadd")
}

func TestDocumentedPermissionsAreEnough(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join("..", "..", "docs", "reference", "events.md"))
	if err != nil {
		t.Fatal(err)
	}
	documented := strings.Fields(regexp.MustCompile(`(?m)^ACL SETUSER [^\n]*`).FindString(string(manual)))
	if !strings.HasSuffix(strings.Join(documented, " "), requiredPermissions) {
		t.Fatalf("the manual's ACL SETUSER lacks the permissions that the error names: %q", documented)
	}

	env := newTestEnv(t)
	var command []any
	for _, word := range documented {
		command = append(command, word)
	}
	env.do(command...)
	env.addr = "ssdbjet:PASSWORD@" + env.addr

	// These batches make the scripts run each of their commands.
	env.restartTarget("/1")
	env.apply(eventtest.CopyBatch(field("h", "f", "v"), kv("k", "v"), item(2, "b"), item(5, "e"), member("z", "m", "1")))
	env.commit(item(1, "a"), item(3, "c"), item(5, "E"), item(6, "f"))
	env.commit(item(1, ""), item(3, ""), field("h", "f", ""), member("z", "m", ""), kv("h", "v"), kv("z", "v"))
	if err := env.target.Probe(t.Context()); err != nil || !env.restartTarget("/1").Complete() {
		t.Errorf("Probe gave %v, or the checkpoint is lost", err)
	}
}
