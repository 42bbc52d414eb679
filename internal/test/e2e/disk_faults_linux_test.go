package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// These tests make the disk fail under a running node. Two more check a node's memory bound and the lock
// on its folder.

// diskFault starts a node. It returns one function that makes the disk under the given folder fail, and
// one that makes the disk work again.
type diskFault func(t *testing.T, n *node, folder string) (fail, repair func())

// fullDisk is a diskFault that fills the disk. It mounts a small file system on the folder, in a mount
// namespace that only the node uses.
func fullDisk(t *testing.T, n *node, folder string) (fail, repair func()) {
	script := []string{"-rm", "sh", "-c", `mkdir -p "$0" && mount -t tmpfs -o size=32m tmpfs "$0" && exec "$@"`, folder}
	if out, err := exec.Command("unshare", append(script, "true")...).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a small file system: %v: %s", err, out)
	}

	n.args = slices.Concat(script, []string{n.path}, n.args)
	n.path = "unshare"
	n.start()
	fillerFile := fmt.Sprintf("/proc/%d/root%s/ballast", n.cmd.Process.Pid, folder)

	fail = func() {
		err := os.WriteFile(fillerFile, make([]byte, 32<<20), 0o600)
		if err == nil || !strings.Contains(err.Error(), "no space") {
			t.Fatalf("the disk is not full: %v", err)
		}
	}
	repair = func() { mustSucceed(t, os.Remove(fillerFile)) }
	return fail, repair
}

// failingDisk is a diskFault that makes every write to a file fail, by limiting the file size to zero. The
// error differs from that of a full disk.
func failingDisk(t *testing.T, n *node, _ string) (fail, repair func()) {
	n.start()
	limit := func(bytes uint64) {
		fileSize := unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}
		if err := unix.Prlimit(n.cmd.Process.Pid, unix.RLIMIT_FSIZE, &fileSize, nil); err != nil {
			t.Fatal(err)
		}
	}
	return func() { limit(0) }, func() { limit(unix.RLIM_INFINITY) }
}

func forEachDiskFault(t *testing.T, test func(*testing.T, diskFault)) {
	t.Parallel()
	for name, fault := range map[string]diskFault{"full": fullDisk, "failing": failingDisk} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fault)
		})
	}
}

// writeUntilRefused returns the writes that were acknowledged, and the refusal.
func writeUntilRefused(n *node) (map[string]string, error) {
	written := map[string]string{}
	rng := rand.New(rand.NewPCG(4, 4))
	for i := range 100 {
		key := numberedKeys("late")(i)
		value := randomValue(rng, 3000)
		if _, err := n.try("set", key, value); err != nil {
			return written, err
		}
		written[key] = value
	}
	n.t.Fatal("no write was refused")
	return nil, nil
}

// While its disk fails, a master refuses writes, says why, and serves exactly what it has acknowledged. It
// accepts writes again without a restart.
func TestMasterSurvivesADiskFault(t *testing.T) {
	forEachDiskFault(t, func(t *testing.T, fault diskFault) {
		master := newNode(t, "--write-buffer-size", "1MiB")
		fail, repair := fault(t, master, master.dir)
		replica := startNode(t, "--replica-of", master.feed)
		testkit.Fill(t, master.client(), 2000)

		for range 2 {
			replica.mustEqual(master)
			before := master.contents()
			fail()
			written, err := writeUntilRefused(master)
			if !strings.Contains(err.Error(), "free space or repair the disk") {
				t.Errorf("the refusal is %q", err)
			}
			if s := master.status(); s.Healthy || !strings.Contains(s.Reason, "the store takes no writes") {
				t.Errorf("the status is %+v", s)
			}

			for key, value := range written {
				before.Keys[key] = value
			}
			if diff := master.contents().Diff(before); diff != "" {
				t.Errorf("during the fault, %s", diff)
			}

			repair()
			master.awaitWrites()
			for key, value := range before.Keys {
				if strings.HasPrefix(key, "late") {
					master.want(value, "get", key)
				}
			}
		}
		replica.mustEqual(master)
		master.stop()
	})
}

// While its disk fails, a replica keeps its position and serves reads. It then resumes without a COPY.
func TestReplicaSurvivesADiskFault(t *testing.T) {
	forEachDiskFault(t, func(t *testing.T, fault diskFault) {
		master := startNode(t)
		replica := newNode(t, "--replica-of", master.feed, "--write-buffer-size", "1MiB")
		fail, repair := fault(t, replica, replica.dir)
		master.do("set", "k", "v")
		replica.mustEqual(master)

		fail()
		testkit.Fill(t, master.client(), 2000)
		if link := replica.awaitFollowing(sink.OutOfSync, "free space"); link.Position == master.status().Position {
			t.Errorf("the position has moved past the failed write: %+v", link)
		}
		replica.want("v", "get", "k")

		repair()
		if link := replica.mustEqual(master); link.OutOfSyncCount != 0 {
			t.Errorf("it needed a COPY: %+v", link)
		}
	})
}

func TestLeaderWhoseDiskFailsFollowsItsSuccessor(t *testing.T) {
	t.Parallel()
	nodes := newCluster(t, brokers{startNATS(t, "")}).nodes
	leader := nodes[0]
	standby := nodes[1]
	fail, repair := failingDisk(t, leader, "")
	awaitLeader(leader).do("set", "k", "v")
	standby.start()
	standby.awaitSync(leader)

	fail()
	_, _ = writeUntilRefused(leader) // TestMasterSurvivesADiskFault checks the refusal.
	awaitLeader(standby).awaitWrites()
	repair()
	leader.mustEqual(standby)
}

func TestEmbeddedBrokerSurvivesAFullDisk(t *testing.T) {
	t.Parallel()
	for _, ack := range []string{"local", "stream"} {
		t.Run(ack, func(t *testing.T) {
			t.Parallel()
			master := newNode(t, "--ack", ack, "--ack-timeout", "1s")
			fail, repair := fullDisk(t, master, filepath.Join(master.dir, "nats"))
			replica := startNode(t, "--replica-of", master.feed)
			master.do("set", "k", "v")
			replica.mustEqual(master)

			fail()
			if ack == "local" {
				testkit.Fill(t, master.client(), 2000)
			} else {
				_, err := writeUntilRefused(master)
				if !strings.Contains(err.Error(), "JetStream did not acknowledge") {
					t.Errorf("the refusal is %q", err)
				}
			}
			master.awaitLog("the embedded broker cannot store messages")
			master.await("DISCONNECTED", func(s daemon.Status) bool {
				return s.Publishing[0].State == source.Disconnected
			})

			replica.awaitFollowing(sink.Disconnected, "")
			master.want("v", "get", "k")
			repair()
			master.awaitWrites()
			if link := replica.mustEqual(master); link.OutOfSyncCount != 0 {
				t.Errorf("it needed a COPY: %+v", link)
			}
			master.stop()
		})
	}
}

// memory returns a field of /proc/PID/status, such as VmHWM, in bytes.
func (p *process) memory(field string) int {
	p.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	found := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(text)
	if found == nil {
		p.t.Fatalf("no %s: %v", field, err)
	}
	kB, _ := strconv.Atoi(string(found[1])) // The pattern matches only digits.
	return kB << 10
}

func TestReadingFarMoreThanTheCacheKeepsMemoryBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector has memory of its own")
	}
	t.Parallel()
	const cache, buffer, keys, size = 4 << 20, 4 << 20, 40_000, 4 << 10
	n := startNode(t, "--cache-size", strconv.Itoa(cache), "--write-buffer-size", strconv.Itoa(buffer),
		"--retention", "1MiB")
	setRandomValues(t, n.client(), rand.New(rand.NewPCG(5, 5)), keys, size, numberedKeys("k"))
	c := n.client()
	for i := 0; i < keys; i += 100 {
		args := []string{"multi_get"}
		for j := range 100 {
			args = append(args, numberedKeys("k")((i+j)*7919%keys))
		}
		scanned := testkit.MustDo(t, c, "scan", numberedKeys("k")(i), "", "99")
		if got := testkit.MustDo(t, c, args...); len(got) != 200 || len(scanned) != 198 {
			t.Fatalf("%d and %d values at key %d", len(got), len(scanned), i)
		}
	}

	// This is the bound that docs/reference/monitoring.md promises.
	peak := n.memory("VmHWM")
	bound := 2*(cache+3*buffer) + 96<<20
	t.Logf("%d MiB of data, a peak of %d MiB", keys*size>>20, peak>>20)
	if peak > bound {
		t.Errorf("the bound is %d MiB", bound>>20)
	}
}

// The lock on a data folder keeps a second node out, but does not outlive a killed process.
func TestKilledNodeStartsAgain(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for i := range 3 {
		n.want(strconv.Itoa(i+1), "incr", "starts")
		mustFail(t, "in use by another ssdbjet", "serve", "--dir", n.dir, "--listen", "127.0.0.1:0",
			"--nats-listen", "127.0.0.1:0")
		n.kill()
		n.start()
	}
	n.want("3", "get", "starts")
}
