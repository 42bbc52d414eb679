package e2e

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file copies, removes and corrupts the files of nodes and brokers.

// writeFile writes text to a file in a new temporary folder, and returns the file's path.
func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// snapshotDir copies a stopped server's folder. It returns a function that replaces the folder with that
// copy.
func snapshotDir(t *testing.T, dir string) (restoreSnapshot func()) {
	t.Helper()
	kept := filepath.Join(t.TempDir(), "kept")
	if err := os.CopyFS(kept, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return func() {
		t.Helper()
		removeAll(t, dir)
		if err := os.CopyFS(dir, os.DirFS(kept)); err != nil {
			t.Fatal(err)
		}
	}
}

func removeAll(t *testing.T, dir string) {
	t.Helper()
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
}

// storeFiles returns the paths of the files in a node's store that match a pattern.
func (n *node) storeFiles(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(n.dir, "store", pattern)) // Glob fails only on a malformed pattern.
	return paths
}

// tamper stops a node, writes a batch directly to its LevelDB, and starts it again. The change bypasses
// the binlog, so it imitates silent corruption.
func (n *node) tamper(change func(*leveldb.DB, *leveldb.Batch)) {
	n.t.Helper()
	n.stop()
	db, err := leveldb.OpenFile(filepath.Join(n.dir, "store"), nil)
	if err != nil {
		n.t.Fatal(err)
	}
	var batch leveldb.Batch
	change(db, &batch)
	if err := db.Write(&batch, nil); err != nil || db.Close() != nil {
		n.t.Fatal("cannot change the store: ", err)
	}
	n.start()
}

// plainRow returns the stored key and value of a string without a deadline, for use with tamper.
func plainRow(key, value string) (binlog.Key, []byte) {
	return binlog.KVKey([]byte(key)), binlog.Row{Value: []byte(value)}.AppendState(nil)
}

// damageBlock finds text in a table of a stopped node, and overwrites its first bytes.
func damageBlock(t *testing.T, dir, text string) {
	t.Helper()
	tables, _ := filepath.Glob(filepath.Join(dir, "store", "*.ldb"))
	for _, table := range tables {
		data, err := os.ReadFile(table)
		if at := bytes.Index(data, []byte(text)); err == nil && at >= 0 {
			copy(data[at:], "????")
			if err := os.WriteFile(table, data, 0o600); err != nil {
				t.Fatal(err)
			}
			return
		}
	}
	t.Fatal("no table holds the text")
}

// damageWhileRunning corrupts the table block that contains text, and makes the node read that block.
func (n *node) damageWhileRunning(text string) {
	n.t.Helper()
	n.do("compact")

	// A table that the compaction has replaced may still exist, so corrupt every table that has the text.
	tables, _ := filepath.Glob(filepath.Join(n.dir, "store", "*.ldb")) // Glob fails only on a malformed pattern.
	for _, table := range tables {
		file, err := os.OpenFile(table, os.O_RDWR, 0)
		if err != nil {
			continue
		}
		data, err := io.ReadAll(file)
		if at := bytes.Index(data, []byte(text)); err == nil && at >= 0 {
			_, err = file.WriteAt([]byte("????"), int64(at))
		}
		if err := errors.Join(err, file.Close()); err != nil {
			n.t.Fatal(err)
		}
	}

	run(n.t, "verify", "--local", "--addr", n.addr) // verify reads every block.
	if s := n.status(); !strings.Contains(s.Reason, "damaged") {
		n.t.Fatalf("the node has not met the damage: %+v", s)
	}
}

// tamperString uses tamper to give a string key a wrong value.
func (n *node) tamperString(key, value string) {
	n.t.Helper()
	n.tamper(func(_ *leveldb.DB, b *leveldb.Batch) { b.Put(plainRow(key, value)) })
}
