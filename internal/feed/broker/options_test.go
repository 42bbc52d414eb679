package broker

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func TestLeafNodeConnectionsAreCompressedOnlyOnRequest(t *testing.T) {
	file := filepath.Join(t.TempDir(), "nats.conf")
	config := `leafnodes { remotes: [{ url: "nats://127.0.0.1:1" }, { url: "nats://127.0.0.1:2", compression: s2_fast }] }`
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	options, err := Options{ConfigFile: file}.serverOptions()
	if err != nil {
		t.Fatal(err)
	}
	leaf := options.LeafNode
	got := [...]string{leaf.Compression.Mode, leaf.Remotes[0].Compression.Mode, leaf.Remotes[1].Compression.Mode}
	if got != [...]string{server.CompressionOff, server.CompressionOff, server.CompressionS2Fast} {
		t.Errorf("the modes are %q", got)
	}
}
