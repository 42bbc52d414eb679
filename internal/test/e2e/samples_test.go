package e2e

import (
	"archive/zip"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

// These tests start the current build on data folders and backups that each release has written.

// sampleFlags are given to each node that writes or opens a sample. The two durations are a century, so
// that the age of a sample does not matter.
var sampleFlags = []string{"--retention", "16MiB", "--tombstone-grace", "876000h", "--max-clock-skew", "876000h"}

// A mirror and a sidecar store their position under the address of what they follow, so their samples need
// the same addresses in every run.
const (
	sampleBrokerAddr   = "127.0.0.1:9761"
	sampleUpstreamAddr = "127.0.0.1:9762"
)

// awaitFreeAddr waits until a fixed address is free. Another run of these tests may be using it.
func awaitFreeAddr(t *testing.T, addr string) {
	t.Helper()
	testkit.Eventually(t, func() string {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return "a sample needs this address: " + err.Error()
		}
		listener.Close()
		return ""
	})
}

// newSampleMirrors returns two mirrors and their broker. None has started.
func newSampleMirrors(t *testing.T) (broker *natsServer, east, west *node) {
	awaitFreeAddr(t, sampleBrokerAddr)
	broker = newNATS(t, sampleBrokerAddr, "")
	east = newNode(t, slices.Concat(sampleFlags, []string{"--nats", broker.url, "--feed", "east", "--mirror", "west"})...)
	west = newNode(t, slices.Concat(sampleFlags, []string{"--nats", broker.url, "--feed", "west", "--mirror", "east"})...)
	return broker, east, west
}

// newSampleSidecar returns a sidecar, and a master that stands in for its SSDB.
// Neither has started.
func newSampleSidecar(t *testing.T) (upstream, sidecar *node) {
	awaitFreeAddr(t, sampleUpstreamAddr)
	upstream = newNode(t, sampleFlags...)
	upstream.args[slices.Index(upstream.args, upstream.addr)] = sampleUpstreamAddr
	upstream.addr = sampleUpstreamAddr
	sidecar = newNode(t, slices.Concat(sampleFlags, []string{"--upstream", "ssdb://" + upstream.addr})...)
	return upstream, sidecar
}

// releaseSamples reads the samples that one release has written.
type releaseSamples struct {
	t      *testing.T
	folder string
}

// forEachReleaseSamples runs a test once for each release's samples. Unlike forEachRelease, it does not
// need git's history.
func forEachReleaseSamples(t *testing.T, test func(t *testing.T, s releaseSamples)) {
	t.Parallel()
	for _, release := range testkit.Releases {
		t.Run(release.Name, func(t *testing.T) {
			test(t, releaseSamples{t: t, folder: filepath.Join("testdata", release.Name)})
		})
	}
}

func (s releaseSamples) read(name string) []byte {
	s.t.Helper()
	data, err := os.ReadFile(filepath.Join(s.folder, name))
	mustSucceed(s.t, err)
	return data
}

// copyOf returns the path of a copy of a sample, which a test may change.
func (s releaseSamples) copyOf(name string) string {
	s.t.Helper()
	return writeFile(s.t, name, string(s.read(name)))
}

func (s releaseSamples) unzip(name, dir string) {
	s.t.Helper()
	archive, err := zip.OpenReader(filepath.Join(s.folder, name))
	mustSucceed(s.t, err)
	defer archive.Close()
	mustSucceed(s.t, os.CopyFS(dir, archive))
}

// rows returns the rows that result from applying a sample of events.
func (s releaseSamples) rows(name string) []sinktest.Row {
	s.t.Helper()
	return eventtest.Replay(eventtest.ParseEvents(s.t, s.read(name)))
}

// status returns a master's status as it was when the other samples were written.
func (s releaseSamples) status(name string) (status daemon.Status) {
	s.t.Helper()
	mustSucceed(s.t, json.Unmarshal(s.read(name), &status))
	return status
}

// start starts the current build on a sample of a data folder.
func (s releaseSamples) start(name string, flags ...string) *node {
	s.t.Helper()
	n := newNode(s.t, slices.Concat(sampleFlags, flags)...)
	s.unzip(name, n.dir)
	n.start()
	return n
}

// mustServe fails the test unless a node serves exactly the given rows.
func mustServe(n *node, rows []sinktest.Row) {
	n.t.Helper()
	if diff := n.contents().Diff(eventtest.RowContents(rows)); diff != "" {
		n.t.Fatalf("on %s, %s", n.addr, diff)
	}
}

// mustHaveResumed fails the test if a follower has met a gap or made a COPY.
func mustHaveResumed(t *testing.T, link daemon.Link) {
	t.Helper()
	if link.OutOfSyncCount != 0 || link.Copy.Bytes != 0 {
		t.Errorf("it did not resume from its stored position: %+v", link)
	}
}

func TestReleasedMasterAndReplicasOpenIntact(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		rows := s.rows("master.jsonl")
		master := s.start("master.zip")
		mustServe(master, rows)
		mustHoldEveryOp(master, "unpublished")

		status := master.awaitAllPublished()
		if status.Dataset != s.status("followed-status.json").Dataset || len(master.savedChanges()) > 0 {
			t.Errorf("the master has changed its dataset or given up writes: %+v", status)
		}
		mustHaveSameRows(t, exportedRows(t, master.feed), rows)
		master.mustVerify("--local", 0)

		replica := s.start("replica.zip", "--replica-of", master.feed)
		mustHaveResumed(t, replica.mustEqual(master))
		replica.mustVerify("", 0)

		copying := s.start("replica-in-copy.zip", "--replica-of", master.feed)
		link := copying.mustEqual(master)

		// The rows that it had copied must be neither sent again nor compared by a new COPY.
		if link.OutOfSyncCount != 0 || link.Copy.Rows == 0 || link.Copy.Rows > uint64(len(rows)-10) {
			t.Errorf("it did not resume from its cursor, with %d rows in all: %+v", len(rows), link)
		}
		copying.mustVerify("", 0)

		corrupt := s.start("replica-with-finding.zip", "--replica-of", master.feed)
		corrupt.awaitReply("yes", "get", "unpublished/done")
		mustHaveResumed(t, corrupt.awaitFollowing(sink.OutOfSync, "verify"))
		corrupt.mustVerify("--repair", 0, `different: kv "spoilt"`)
		corrupt.mustEqual(master)
	})
}

func TestReleasedBackupRestoresIntact(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		file := s.copyOf("backup.sjb")
		alone := newNode(t, sampleFlags...)
		mustRun(t, "restore", file, "--dir", alone.dir, "--rewind")
		alone.start()
		mustHaveSameRows(t, exportedRows(t, alone.feed), s.rows("tail.jsonl"))

		master := s.start("master.zip")
		replica := newNode(t, "--replica-of", master.feed)
		mustRun(t, "restore", file, "--dir", replica.dir)
		replica.start()
		replica.awaitReply("yes", "get", "unpublished/done")
		mustHaveResumed(t, replica.mustEqual(master))
	})
}

func TestReleasedMirrorsOpenIntactAndMerge(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		broker, east, west := newSampleMirrors(t)
		s.unzip("mirror-broker.zip", broker.dir)
		s.unzip("mirror-east.zip", east.dir)
		s.unzip("mirror-west.zip", west.dir)
		broker.start()
		east.start()
		west.start()
		for _, status := range mustConverge(east, west) {
			mustHaveResumed(t, status.Following[0])
		}

		// The older write loses only if the tombstone was read, and the sum is right only if the tallies
		// were.
		east.want("0", "exists", "deleted")
		east.want("newer than the delete", "get", "revived")
		east.want("1111", "get", "counter")

		for _, feed := range []string{"/east", "/west"} {
			mustHaveSameRows(t, exportedRows(t, broker.url+feed), s.rows("mirrors.jsonl"))
		}

		east.do("incr", "counter", "2")
		west.do("incr", "counter", "20")
		mustConverge(east, west)
		east.want("1133", "get", "counter")
		east.mustVerify("", 0)
	})
}

func TestReleasedSidecarOpensIntactAndResumes(t *testing.T) {
	forEachReleaseSamples(t, func(t *testing.T, s releaseSamples) {
		upstream, sidecar := newSampleSidecar(t)
		s.unzip("sidecar-upstream.zip", upstream.dir)
		s.unzip("sidecar.zip", sidecar.dir)
		upstream.start()
		sidecar.start()
		mustHaveResumed(t, sidecar.mustMatchUpstream(upstream.client()))
		for _, prefix := range []string{"copied", "followed", "missed"} {
			mustHoldEveryOp(sidecar, prefix)
		}
		sidecar.mustVerify("", 0)
	})
}
