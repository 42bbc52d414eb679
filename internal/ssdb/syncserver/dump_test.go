package syncserver

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/importer"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// dump runs a dump to its end, and returns its keys and values.
func dump(t *testing.T, c *protocol.Client, start, end, limit string) (pairs [][2]string) {
	t.Helper()
	reply, err := c.Do(t.Context(), "dump", start, end, limit)
	for ; err == nil && reply.Status != "end"; reply, err = c.ReceiveReply() {
		if reply.Status == "set" {
			pairs = append(pairs, [2]string(reply.Values))
		} else if reply.Status != "begin" {
			t.Fatalf("dump: %v", reply)
		}
	}
	if err != nil || reply.Values[0] != strconv.Itoa(len(pairs)) {
		t.Fatalf("dump of %d keys ended with %v, %v", len(pairs), reply, err)
	}
	return pairs
}

func TestDumpIsSortedAndCanBePagedAndImported(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	n.fill(20)
	all := dump(t, n.dial(), "", "", "-1")
	if !slices.IsSortedFunc(all, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) }) {
		t.Fatalf("out of order: %q", all)
	}
	for i := range all[4:] {
		// The range holds three keys, and the limit is below, at or above that.
		limit := 2 + i%3
		got := dump(t, n.dial(), all[i][0], all[i+3][0], strconv.Itoa(limit))
		if !slices.Equal(got, all[i+1:i+1+min(3, limit)]) {
			t.Fatalf("after %q came %q", all[i][0], got)
		}
	}

	// Write the dump into a LevelDB as ssdb-dump does, and import that.
	o := importer.Options{Format: importer.SSDB, Folder: t.TempDir(), Dir: t.TempDir()}
	db, err := leveldb.OpenFile(o.Folder, nil)
	check(t, err)
	for _, pair := range all {
		check(t, db.Put([]byte(pair[0]), []byte(pair[1]), nil))
	}
	check(t, db.Close())
	_, err = importer.Run(t.Context(), o)
	check(t, err)
	store, err := engine.Open(o.Dir, engine.Options{})
	check(t, err)
	defer store.Close()
	n.wantContents(testkit.EngineContents(t, store))
}

func TestRowsThatSSDBCannotHoldAreRefused(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	_, err := n.store.Write(func(tx *engine.Tx) error {
		tx.Set(binlog.KVKey(make([]byte, 256)), nil)
		return nil
	})
	check(t, err)
	for _, request := range [][]string{{"dump", "", "", "-1"}, {"sync140", "0", "", "sync"}} {
		c := n.dial()
		_, err := c.Do(t.Context(), request...)
		check(t, err)
		if reply, _ := c.ReceiveReply(); reply.Err() == nil || !strings.Contains(reply.Err().Error(), "1 to 255 bytes") {
			t.Errorf("%s: got %v", request[0], reply)
		}
	}
}

func TestRealSSDBOpensOurDump(t *testing.T) {
	tool := filepath.Join(filepath.Dir(testkit.SSDBServer(t)), "tools", "ssdb-dump")
	if _, err := exec.LookPath(tool); err != nil {
		t.Skip(err)
	}
	n := startNode(t, engine.LeadOptions{})
	backup := filepath.Join(t.TempDir(), "backup")
	n.fill(1000)
	host, port, _ := strings.Cut(n.addr, ":")
	if out, err := exec.Command(tool, "-h", host, "-p", port, "-o", backup).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c := testkit.StartSSDB(t, testkit.SSDBOptions{Dir: backup}).Client()
	n.wantContents(testkit.ServedContents(t, c))

	// These commands depend on the sizes, score index and queue pointers that the dump derives.
	for _, line := range []string{
		"hsize hash", "zsize aa", "zrank zz m7", "zget aa m7", "qsize aa", "qback zz", "qpush_front aa x", "qpop_back aa",
	} {
		request := strings.Fields(line)
		got := testkit.MustDo(t, c, request...)
		want := testkit.MustDo(t, n.client, request...)
		if !slices.Equal(got, want) {
			t.Errorf("%s: SSDB says %q, want %q", line, got, want)
		}
	}
}
