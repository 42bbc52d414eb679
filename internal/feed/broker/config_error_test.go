package broker

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfigErrorsQuoteNoSecret(t *testing.T) {
	file := filepath.Join(t.TempDir(), "nats.conf")
	if _, err := (Options{ConfigFile: file}).serverOptions(); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("a missing file gives %v", err)
	}
	for text, want := range map[string]string{
		`authorization { user: a, password: $hunter2 }`:               "line 2",
		`authorization { users: ["a:hunter2"] }`:                      "nats.conf:2",
		`cluster { routes: ["nats://a:hunter2%@127.0.0.1:1"] }`:       "nats.conf:2",
		`authorization { user: a, password: 2222222222222222222222 }`: "integer",
		`authorisation { user: a, password: hunter2 }`:                `unknown field "authorisation"`,
	} {
		if err := os.WriteFile(file, []byte("\n"+text+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Options{ConfigFile: file}.serverOptions()
		message := fmt.Sprint(err)
		leaksSecret := strings.Contains(message, "hunter") || strings.Contains(message, "2222222222222")
		if err == nil || !strings.Contains(message, want) || leaksSecret {
			t.Errorf("%s gives %v; want %q and no password", text, err, want)
		}
	}
}
