package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests start a node in each role on a disk that is already full. It must serve reads, and recover
// by itself once there is space.

// startOnFullDisk starts a stopped node again, on a copy of its data folder in a small file system that is
// full. It returns a function that frees space there.
func startOnFullDisk(t *testing.T, n *node) (free func()) {
	t.Helper()
	const script = `mount -t tmpfs -o size=48m tmpfs "$0" && cp -a "$0.saved/." "$0" && ` +
		`{ cat /dev/zero >"$0/ballast" 2>&-; exec "$@"; }`
	if err := errors.Join(os.Rename(n.dir, n.dir+".saved"), os.Mkdir(n.dir, 0o700)); err != nil {
		t.Fatal(err)
	}

	if out, err := exec.Command("unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", n.dir).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a small file system: %v: %s", err, out)
	}
	n.args = append([]string{"-rm", "sh", "-c", script, n.dir, n.path}, n.args...)
	n.path = "unshare"
	n.start()
	return func() {
		err := os.Remove(filepath.Join(fmt.Sprintf("/proc/%d/root", n.cmd.Process.Pid), n.dir, "ballast"))
		if err != nil {
			t.Fatal(err)
		}
	}
}

// mustBeReadOnly fails the test unless the node serves the key k, but refuses writes and `catchup` with
// the advice to free space.
func (n *node) mustBeReadOnly() {
	n.t.Helper()
	n.want("v", "get", "k")
	n.await("a full disk", func(s daemon.Status) bool { return !s.Healthy && strings.Contains(s.Reason, "free space") })
	for _, request := range [][]string{{"set", "k", "w"}, {"catchup"}} {
		if _, err := n.try(request...); err == nil || !strings.Contains(err.Error(), "free space") {
			n.t.Errorf("%q gave %v", request, err)
		}
	}
}

func TestMasterStartsOnAFullDisk(t *testing.T) {
	t.Parallel()
	for _, broker := range []string{"embedded", "outside"} {
		t.Run(broker, func(t *testing.T) {
			t.Parallel()
			var master *node
			if broker == "embedded" {
				master = newNode(t, "--write-buffer-size", "1MiB")
			} else {
				url := startNATS(t, "").url
				master = newNode(t, "--write-buffer-size", "1MiB", "--nats", url)
				master.feed = url + "/main"
			}

			master.start()
			replica := startNode(t, "--replica-of", master.feed)
			master.do("set", "k", "v")
			replica.awaitSync(master)

			master.kill()
			free := startOnFullDisk(t, master)
			master.mustBeReadOnly()
			free()
			master.awaitWrites()
			replica.mustEqual(master)
			master.stop()
		})
	}
}

func TestReplicaAndMirrorStartOnAFullDisk(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--replica-of", "--mirror"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			master := newNode(t)
			n := newNode(t, "--write-buffer-size", "1MiB", flag, master.feed)
			if flag == "--mirror" {
				master.args = append(master.args, flag, n.feed)
			}

			master.start()
			n.start()
			master.awaitReply("1", "set", "k", "v")
			n.awaitReply("v", "get", "k")

			n.stop()
			free := startOnFullDisk(t, n)
			master.do("set", "later", "w")
			n.mustBeReadOnly()

			free()
			n.awaitReply("w", "get", "later")
			n.awaitHealthy()
			n.stop()
		})
	}
}

func TestFailoverMemberStartsOnAFullDisk(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--failover", "--nats", startNATS(t, "").url, "--write-buffer-size", "1MiB")
	n.start()
	n.awaitReply("1", "set", "k", "v")
	n.stop()
	free := startOnFullDisk(t, n)
	n.mustBeReadOnly()
	free()
	n.awaitWrites()
}

func TestSidecarStartsOnAFullDisk(t *testing.T) {
	t.Parallel()
	upstream := startNode(t)
	upstream.do("set", "k", "v")
	n := startNode(t, "--upstream", "ssdb://"+upstream.addr, "--write-buffer-size", "1MiB")
	n.mustMatchUpstream(upstream.client())
	n.stop()
	free := startOnFullDisk(t, n)
	upstream.do("set", "later", "w")
	n.mustBeReadOnly()
	free()
	n.mustMatchUpstream(upstream.client())
}

func TestReadOnlyFolderIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.stop()
	mount := []string{"-rm", "sh", "-c", `mount --bind -o ro "$0" "$0" && exec "$@"`, n.dir}
	if out, err := exec.Command("unshare", append(mount, "true")...).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a folder read-only: %v: %s", err, out)
	}

	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, "unshare", slices.Concat(mount, []string{n.path}, n.args)...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "read-only file system") {
		t.Errorf("the start gave %v: %s", err, out)
	}
}
