//go:build !race

// These tests interrupt compactions, as those in faults_test.go do.

package leveldb_test

import (
	"errors"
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
		op    string
		kinds storage.FileType
		err   error
	}{
		"full":                 {"write", storage.TypeAll, syscall.ENOSPC},
		"read-only":            {"create", storage.TypeAll, syscall.EROFS},
		"full at the manifest": {"write", storage.TypeManifest, syscall.ENOSPC},
		"full at the journal":  {"write", storage.TypeJournal, syscall.ENOSPC},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := newFakeDisk()
			l := openWorkload(t, disk, engine.Options{})
			l.writeMany(t, 100)
			if err := l.Close(); err != nil {
				t.Fatal(err)
			}
			disk.setFault(func(op string, fd storage.FileDesc) error {
				if op == fault.op && fd.Type&fault.kinds != 0 {
					return fault.err
				}
				return nil
			})
			e, err := engine.Open(t.TempDir(), engine.Options{Store: leveldb.Options{WrapFiles: disk.wrap, WriteBuffer: 64 << 10}})
			if err != nil {
				t.Fatal(err)
			}
			defer e.Close()
			before := l.State()
			l = &workload{Engine: e}
			if err := l.check(100); err != nil || e.State().Position != before.Position {
				t.Fatalf("at %v: %v", e.State().Position, err)
			}
			if _, err := e.Lead(engine.LeadOptions{}); !errors.Is(err, fault.err) || !errors.Is(e.WriteError(), fault.err) {
				t.Fatalf("Lead gave %v, and the failure is %v", err, e.WriteError())
			}
			disk.setFault(nil)
			testkit.Eventually(t, func() string {
				_, err := e.Lead(engine.LeadOptions{})
				return testkit.Unless(err == nil, "%v", err)
			})
			if err := errors.Join(l.write(), l.check(101), l.checkOutbox(), e.Damage()); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestTooManyOpenFilesAreNotBlamedOnTheDisk(t *testing.T) {
	t.Parallel()
	disk := newFakeDisk()
	l := openWorkload(t, disk, engine.Options{})
	disk.setFault(func(op string, _ storage.FileDesc) error {
		return map[string]error{"create": syscall.EMFILE, "open": syscall.EMFILE}[op]
	})
	err := l.write()
	for i := 0; i < 1000 && err == nil; i++ {
		err = l.write()
	}
	if err == nil || !strings.Contains(err.Error(), "limit on open files") || strings.Contains(err.Error(), "free space") {
		t.Errorf("a write gave %v", err)
	}
	disk.setFault(nil)
	l.awaitRecovery(t)
	if err := l.Damage(); err != nil {
		t.Error(err)
	}
}
