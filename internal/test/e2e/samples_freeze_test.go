package e2e

import (
	"archive/zip"
	"bytes"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// This file writes a new release's samples to testdata. docs/reference/releases.md says when to run it.

var freezeRelease = flag.String("freeze-release", "",
	"write the samples of the release with this name to its new folder in testdata")

// TestFreezeRelease is a tool rather than a test: with -freeze-release it runs a release's own binary to
// write that release's samples. They are written once, and never changed.
func TestFreezeRelease(t *testing.T) {
	if *freezeRelease == "" {
		t.Skip("give -freeze-release NAME to write the samples of a release")
	}
	i := slices.IndexFunc(testkit.Releases, func(r testkit.Release) bool { return r.Name == *freezeRelease })
	if i < 0 {
		t.Fatalf("add %s to testkit.Releases first", *freezeRelease)
	}

	release := testkit.Releases[i]
	folder := filepath.Join("testdata", release.Name)

	// This fails if the release has samples already.
	mustSucceed(t, os.Mkdir(folder, 0o755))

	f := sampleWriter{t: t, program: release.Binary(t), folder: folder}
	f.saveMasterAndFollowers()
	f.saveMirrors()
	f.saveSidecar()
	f.saveMessages()
	freezeSurface(t, release, folder)
	if !t.Failed() {
		appendChecksums(t, folder)
	}
}

func writeSample(t *testing.T, folder, name string, data []byte) {
	t.Helper()
	mustSucceed(t, os.WriteFile(filepath.Join(folder, name), data, 0o644))
}

// sampleWriter writes the samples of one release.
type sampleWriter struct {
	t *testing.T
	// program is the release's binary, and folder receives the samples.
	program, folder string
}

func (f sampleWriter) run(args ...string) string {
	f.t.Helper()
	return mustRunWith(f.t, f.program, args...)
}

// saveStatus waits until a master has published all its writes, and saves its status.
func (f sampleWriter) saveStatus(name string, master *node) {
	f.t.Helper()
	master.awaitAllPublished()
	writeSample(f.t, f.folder, name, []byte(f.run("status", "--json", "--addr", master.addr)))
}

// saveFolder saves the folder of a stopped or killed server as a zip file.
func (f sampleWriter) saveFolder(name, dir string) {
	f.t.Helper()
	mustSucceed(f.t, os.RemoveAll(filepath.Join(dir, "store", "LOG")))
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	mustSucceed(f.t, archive.AddFS(os.DirFS(dir)))
	mustSucceed(f.t, archive.Close())
	writeSample(f.t, f.folder, name, zipped.Bytes())
}

// saveRows saves all rows of a feed, as the release's own tail prints them.
func (f sampleWriter) saveRows(name, feed string) {
	f.t.Helper()
	writeSample(f.t, f.folder, name, []byte(f.run("tail", feed, "--until-synced", "--name", "sample")))
}

// saveMasterAndFollowers saves a master that was killed with unpublished changes. It also saves replicas,
// checkpoints and a backup, all from before those changes.
func (f sampleWriter) saveMasterAndFollowers() {
	master := startNodeWith(f.t, f.program, sampleFlags...)
	writeEveryOp(master, "early")

	// These rows make a COPY take several chunks.
	setRandomValues(f.t, master.client(), rand.New(rand.NewPCG(1, 1)), 30, 300, numberedKeys("filler"))

	// Compact before the last write, so that the sample has both tables and a journal.
	master.do("compact")
	master.do("set", "spoilt", "value")
	f.saveStatus("followed-status.json", master)

	follow := func() *node {
		return startNodeWith(f.t, f.program, slices.Concat(sampleFlags, []string{"--replica-of", master.feed})...)
	}
	replica := follow()
	replica.awaitSync(master)

	replica.stop()
	f.saveFolder("replica.zip", replica.dir)
	replica.start()
	replica.tamperString("spoilt", "rot")
	replica.awaitFollowing(sink.Sync, "")

	runWith(f.t, f.program, "verify", "--addr", replica.addr)
	replica.awaitFollowing(sink.OutOfSync, "verify")
	replica.stop()
	f.saveFolder("replica-with-finding.zip", replica.dir)

	writeSample(f.t, f.folder, "backup.sjb", []byte(f.run("backup", "-", "--addr", master.addr)))
	f.saveCheckpoints(master)

	master.stop()
	ownBroker := slices.Clone(master.args)
	master.args = append(master.args, "--sync-speed", "1KiB")
	master.start()
	copying := follow()
	copying.awaitCopy(1)
	copying.kill()
	f.saveFolder("replica-in-copy.zip", copying.dir)
	master.stop()

	// The master now uses a broker that is down, so its writes stay in its outbox.
	down := startNATS(f.t, "")
	down.stop()
	master.args = []string{"serve", "--dir", master.dir, "--listen", master.addr, "--nats", down.url}
	master.args = append(master.args, sampleFlags...)

	master.start()
	writeEveryOp(master, "unpublished")
	master.do("multi_del", "filler0000000", "filler0000029")
	master.kill()
	f.saveFolder("master.zip", master.dir)

	master.args = ownBroker
	master.start()
	f.saveRows("master.jsonl", master.feed)
}

// saveCheckpoints saves each kind of consumer's checkpoint. The NATS target's checkpoint stays in the
// master's embedded broker, and is saved with the master's folder.
func (f sampleWriter) saveCheckpoints(master *node) {
	for name, filter := range sampleTails {
		file := filepath.Join(f.t.TempDir(), "checkpoint")
		lines := f.run(slices.Concat([]string{"tail", master.feed, "--until-synced", "--checkpoint", file}, filter)...)
		writeSample(f.t, f.folder, name+".jsonl", []byte(lines))
		checkpoint, err := os.ReadFile(file)
		mustSucceed(f.t, err)
		writeSample(f.t, f.folder, name+".checkpoint", checkpoint)
	}

	f.run("sink", master.feed, "--until-synced", "--to", "nats://"+master.natsAddr+"/shop", "--retention", "16MiB")

	addr := testkit.StartRedis(f.t)
	f.run("sink", master.feed, "--until-synced", "--to", "redis://"+addr+"?typed=true")
	writeSample(f.t, f.folder, "redis.resp", dumpRedis(f.t, addr))
}

// saveMirrors saves two mirrors that each took writes while the other was down, and their broker.
func (f sampleWriter) saveMirrors() {
	broker, east, west := newSampleMirrors(f.t)
	broker.start()
	for _, n := range []*node{east, west} {
		n.path = f.program
		n.start()
	}
	mustConverge(east, west)

	writeEveryOp(east, "east")
	writeEveryOp(west, "west")
	east.do("multi_set", "deleted", "1", "revived", "1")
	east.do("incr", "counter", "1")
	west.do("incr", "counter", "10")
	mustConverge(east, west)

	east.stop()
	west.do("set", "deleted", "older than the delete")
	west.do("del", "revived")
	west.do("incr", "counter", "100")
	west.awaitAllPublished()
	west.stop()

	// East must not receive west's writes yet, so it starts without the broker.
	broker.stop()
	east.start()
	east.do("del", "deleted")
	east.do("set", "revived", "newer than the delete")
	east.do("incr", "counter", "1000")
	east.stop()
	f.saveFolder("mirror-east.zip", east.dir)
	f.saveFolder("mirror-west.zip", west.dir)
	f.saveFolder("mirror-broker.zip", broker.dir)

	broker.start()
	east.start()
	west.start()
	mustConverge(east, west)
	f.saveRows("mirrors.jsonl", broker.url+"/east")
}

// saveSidecar saves a sidecar, and its upstream with writes that the sidecar has not seen.
func (f sampleWriter) saveSidecar() {
	upstream, sidecar := newSampleSidecar(f.t)
	upstream.path = f.program
	sidecar.path = f.program
	upstream.start()
	writeEveryOp(upstream, "copied")
	sidecar.start()
	sidecar.awaitFollowing(sink.Sync, "")

	writeEveryOp(upstream, "followed")
	sidecar.do("catchup", "0")
	sidecar.awaitAllPublished()
	sidecar.stop()
	writeEveryOp(upstream, "missed")
	upstream.awaitAllPublished()
	upstream.stop()
	f.saveFolder("sidecar.zip", sidecar.dir)
	f.saveFolder("sidecar-upstream.zip", upstream.dir)
}
