// These tests read the Lua scripts as text, and so need no Redis.

package redissink

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// redisCall matches a call of a Redis command. It captures the command's name if that
// is a string literal.
var redisCall = regexp.MustCompile(`\bp?call\s*\(\s*(?:['"](\w+)['"]\s*[,)])?`)

func TestRequiredPermissionsCoverTheScripts(t *testing.T) {
	permissions := strings.Fields(requiredPermissions)
	scripts, _ := filepath.Glob("*.lua") // Only a malformed pattern fails.
	calls := 0
	for _, script := range scripts {
		source, err := os.ReadFile(script)
		if err != nil {
			t.Fatal(err)
		}

		for _, match := range redisCall.FindAllStringSubmatch(string(source), -1) {
			calls++
			command := match[1]
			permission := "+" + strings.ToLower(command)
			if command == "" {
				t.Errorf("%s computes the name of a command: write it as a literal, so that this test can check it", script)
			} else if !slices.Contains(permissions, permission) {
				t.Errorf("%s runs %s: add %s to requiredPermissions in errors.go, "+
					"and to ACL SETUSER in docs/reference/events.md", script, command, permission)
			}
		}
	}
	if calls < 40 {
		t.Errorf("only %d calls were found: does redisCall still match the scripts?", calls)
	}
}

func TestTheScriptsKnowEveryContainerType(t *testing.T) {
	for _, rowType := range rowtype.Containers[binlog.Type]() {
		entry := "containers." + rowtype.Of(rowType).RedisName
		if !strings.Contains(containersSource, "\n"+entry+" = {") {
			t.Errorf("the Redis target cannot store a %v: add %s to containers.lua", rowType, entry)
		}
	}
}
