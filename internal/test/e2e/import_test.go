package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests check the migration from SSDB's data folder and configuration file.

// This test follows a user who imports SSDB's data folder, and then serves it with SSDB's own
// configuration file.
func TestMigrateFromSSDBsDataAndConfig(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.password = `Pass #word: "quoted"`
	_, port, _ := strings.Cut(n.addr, ":")
	conf := writeFile(t, "ssdb.conf",
		fmt.Sprintf("\ufeffwork_dir = ./var\r\npidfile = x\r\nServer:\r\n  port: %s\r\n  auth: %s\r\n", port, n.password))
	work := filepath.Join(filepath.Dir(conf), "var")
	if err := os.Mkdir(work, 0o700); err != nil {
		t.Fatal(err)
	}

	out, err := exec.Command("tar", "-xzf", "../../ssdb/importer/testdata/datadir.tar.gz", "-C", work).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	_, stderr, status := run(t, "serve", "--config", conf)
	entries, _ := os.ReadDir(work)
	if status == 0 || !strings.Contains(stderr, "ssdbjet import ssdb "+work) || len(entries) != 2 {
		t.Fatalf("serve on SSDB's folder left %d entries, and ended with %d: %s", len(entries), status, stderr)
	}

	mustRun(t, "import", "ssdb", work, "--dir", n.dir)
	n.args = []string{"serve", "--config", conf, "--dir", n.dir, "--nats-listen", n.natsAddr}
	n.start()
	n.awaitLog("line 2: pidfile has no effect")

	want := testkit.RecordedContents(t, "../../ssdb/importer/testdata/datadir.json")
	if ttl := n.do("ttl", "session:300"); ttl == "-1" {
		t.Error("a deadline was lost")
	}

	want.Deadlines = nil
	if diff := n.contents().Diff(want); diff != "" {
		t.Fatal(diff)
	}

	replica := startNode(t, "--replica-of", n.feed)
	replica.mustEqual(n)
	mustFail(t, "in use", "import", "ssdb", work, "--dir", n.dir)

	// An SSDB slave's configuration makes the node a sidecar. Here its upstream is the imported node.
	slave := startNode(t, "--config", writeFile(t, "slave.conf",
		fmt.Sprintf("server:\n\tport: 1\nreplication:\n\tslaveof:\n\t\thost: 127.0.0.1\n\t\tport: %s\n\t\tauth: %s\n",
			port, n.password)))
	slave.mustMatchUpstream(n.client())
	if slave.status().Role != daemon.RoleSidecar {
		t.Fatal("slaveof did not make a sidecar")
	}

	n.do("qpop_front", "jobs")
	replica.mustEqual(n)
	slave.mustMatchUpstream(n.client())
}

func TestConfigFileErrorsNameTheLine(t *testing.T) {
	t.Parallel()
	mustFail(t, "line 2: server.port", "serve", "--config", writeFile(t, "ssdb.conf", "server:\n\tport: eighty\n"))
	const mirror = "replication:\n\tslaveof:\n\t\ttype: mirror\n\t\thost: 127.0.0.1\n\t\tport: 1\n"
	mustFail(t, "--mirror", "serve", "--config", writeFile(t, "ssdb.conf", mirror))
}
