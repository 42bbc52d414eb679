//go:build !race

// These tests interrupt compactions, so they cannot run under the race detector. See
// disk_faults_test.go.

package leveldb_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestStoreStartsOnADiskThatTakesNoWrites(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		op        string
		fileTypes storage.FileType
		err       error
	}{
		"full":                 {op: "write", fileTypes: storage.TypeAll, err: syscall.ENOSPC},
		"read-only":            {op: "create", fileTypes: storage.TypeAll, err: syscall.EROFS},
		"full at the manifest": {op: "write", fileTypes: storage.TypeManifest, err: syscall.ENOSPC},
		"full at the journal":  {op: "write", fileTypes: storage.TypeJournal, err: syscall.ENOSPC},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := newFakeDisk()
			w := openWorkload(t, disk, engine.Options{})
			w.writeMany(t, 100)
			if err := w.Close(); err != nil {
				t.Fatal(err)
			}

			// With the fault, the store must open and serve reads, but refuse writes.
			disk.setFault(func(op string, fd storage.FileDesc) error {
				if op == fault.op && fd.Type&fault.fileTypes != 0 {
					return fault.err
				}
				return nil
			})
			options := leveldb.Options{WrapFiles: disk.wrap, WriteBuffer: 64 << 10}
			e, err := engine.Open(t.TempDir(), engine.Options{Store: options})
			if err != nil {
				t.Fatal(err)
			}
			defer e.Close()
			before := w.State()
			w = &workload{Engine: e}
			if err := w.check(100); err != nil || e.State().Position != before.Position {
				t.Fatalf("at %v: %v", e.State().Position, err)
			}
			_, err = e.Lead(engine.LeadOptions{})
			if !errors.Is(err, fault.err) || !errors.Is(e.WriteError(), fault.err) {
				t.Fatalf("Lead gave %v, and the failure is %v", err, e.WriteError())
			}

			// Without the fault, it must become writable by itself.
			disk.setFault(nil)
			testkit.Eventually(t, func() string {
				_, err := e.Lead(engine.LeadOptions{})
				return testkit.Unless(err == nil, "%v", err)
			})
			if err := errors.Join(w.write(), w.check(101), w.checkOutbox(), e.Damage()); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestTooManyOpenFilesAreNotBlamedOnTheDisk(t *testing.T) {
	t.Parallel()
	disk := newFakeDisk()
	w := openWorkload(t, disk, engine.Options{})
	disk.setFault(func(op string, _ storage.FileDesc) error {
		return map[string]error{"create": syscall.EMFILE, "open": syscall.EMFILE}[op]
	})
	err := w.writeUntilFailure()
	message := fmt.Sprint(err)
	if !strings.Contains(message, "limit on open files") || strings.Contains(message, "free space") {
		t.Errorf("a write gave %v", err)
	}

	disk.setFault(nil)
	w.awaitRecovery(t)
	if err := w.Damage(); err != nil {
		t.Error(err)
	}
}
