package leveldb_test

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// fakeDisk is a Storage in memory. It knows which bytes are synced, so it can simulate a power cut,
// and a test can make any of its operations fail.
type fakeDisk struct {
	mu    sync.Mutex
	files map[storage.FileDesc]*fakeFile
	// unlinked holds removed journals, which a power cut may bring back.
	unlinked map[storage.FileDesc]*fakeFile
	// meta is the manifest that the CURRENT file names.
	meta storage.FileDesc
	// fault is called, with mu held, before each operation, and may fail it.
	fault func(op string, fd storage.FileDesc) error
	// tableBytes counts what was written to tables.
	tableBytes int
}

type fakeFile struct {
	data   []byte
	synced int // How many bytes of data are durable.
}

func newFakeDisk() *fakeDisk {
	return &fakeDisk{files: map[storage.FileDesc]*fakeFile{}, unlinked: map[storage.FileDesc]*fakeFile{}}
}

// wrap is a function for Options.WrapFiles. It replaces the real folder with d.
func (d *fakeDisk) wrap(folder storage.Storage) storage.Storage {
	folder.Close()
	return d
}

func (d *fakeDisk) setFault(fault func(op string, fd storage.FileDesc) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = fault
}

// do runs one operation, unless the fault fails it.
func (d *fakeDisk) do(op string, fd storage.FileDesc, act func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fault != nil {
		if err := d.fault(op, fd); err != nil {
			return err
		}
	}
	return act()
}

// afterPowerCut returns a disk with what a power cut might leave. Each journal whose removal is not
// durable may come back. The caller must hold mu.
func (d *fakeDisk) afterPowerCut(rng *rand.Rand) *fakeDisk {
	all := maps.Clone(d.unlinked)
	maps.Copy(all, d.files)
	byNumber := func(a, b storage.FileDesc) int { return int(a.Num - b.Num) }

	after := newFakeDisk()
	after.meta = d.meta
	for _, fd := range slices.SortedFunc(maps.Keys(all), byNumber) {
		if removed := d.files[fd] == nil; removed && rng.IntN(2) == 0 {
			continue
		}
		after.files[fd] = all[fd].afterPowerCut(rng)
	}
	return after
}

// afterPowerCut returns a file that has all, none or some of the unsynced bytes. One page among them
// may be zeroed, because a disk need not write pages in order.
func (f *fakeFile) afterPowerCut(rng *rand.Rand) *fakeFile {
	const pageSize = 4096
	cut := f.synced + rng.IntN(len(f.data)-f.synced+1)
	cutAtPage := max(f.synced, cut-cut%pageSize)
	sizes := []int{f.synced, cut, cutAtPage, len(f.data)}

	data := slices.Clone(f.data[:sizes[rng.IntN(len(sizes))]])
	if len(data) > cut && rng.IntN(3) == 0 {
		clear(data[cut:min(len(data), cut+pageSize)])
	}
	return &fakeFile{data: data, synced: len(data)}
}

func (d *fakeDisk) size() (bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range d.files {
		bytes += len(f.data)
	}
	return bytes
}

func (d *fakeDisk) Lock() (storage.Locker, error) { return storage.NewMemStorage().Lock() }
func (d *fakeDisk) Log(string)                    {}
func (d *fakeDisk) Close() error                  { return nil }

func (d *fakeDisk) Rename(_, _ storage.FileDesc) error { return os.ErrInvalid }

func (d *fakeDisk) SetMeta(fd storage.FileDesc) error {
	return d.do("meta", fd, func() error {
		d.meta = fd
		clear(d.unlinked)
		return nil
	})
}

func (d *fakeDisk) GetMeta() (storage.FileDesc, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.meta.Zero() {
		return d.meta, os.ErrNotExist
	}
	return d.meta, nil
}

func (d *fakeDisk) List(types storage.FileType) (fds []storage.FileDesc, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for fd := range d.files {
		if fd.Type&types != 0 {
			fds = append(fds, fd)
		}
	}
	return fds, nil
}

func (d *fakeDisk) Remove(fd storage.FileDesc) error {
	return d.do("remove", fd, func() error {
		if f := d.files[fd]; f != nil && fd.Type == storage.TypeJournal {
			d.unlinked[fd] = f
		}
		delete(d.files, fd)
		return nil
	})
}

func (d *fakeDisk) Open(fd storage.FileDesc) (r storage.Reader, err error) {
	err = d.do("open", fd, func() error {
		if d.files[fd] == nil {
			return os.ErrNotExist
		}
		r = fakeReader{Reader: bytes.NewReader(d.files[fd].data), disk: d, fd: fd}
		return nil
	})
	return r, err
}

func (d *fakeDisk) Create(fd storage.FileDesc) (w storage.Writer, err error) {
	err = d.do("create", fd, func() error {
		d.files[fd] = &fakeFile{}
		w = fakeWriter{fakeFile: d.files[fd], disk: d, fd: fd}
		return nil
	})
	return w, err
}

type fakeReader struct {
	*bytes.Reader
	disk *fakeDisk
	fd   storage.FileDesc
}

func (fakeReader) Close() error { return nil }

func (r fakeReader) ReadAt(p []byte, at int64) (n int, err error) {
	err = r.disk.do("read", r.fd, func() error {
		n, err = r.Reader.ReadAt(p, at)
		return err
	})
	return n, err
}

type fakeWriter struct {
	*fakeFile
	disk *fakeDisk
	fd   storage.FileDesc
}

func (fakeWriter) Close() error { return nil }

// Write appends p. A write that fails still appends the first half of p.
func (w fakeWriter) Write(p []byte) (int, error) {
	err := w.disk.do("write", w.fd, func() error {
		w.data = append(w.data, p...)
		if w.fd.Type == storage.TypeTable {
			w.disk.tableBytes += len(p)
		}
		return nil
	})
	if err != nil {
		w.disk.mu.Lock()
		defer w.disk.mu.Unlock()
		w.data = append(w.data, p[:len(p)/2]...)
		return len(p) / 2, err
	}
	return len(p), nil
}

func (w fakeWriter) Sync() error {
	return w.disk.do("sync", w.fd, func() error {
		w.synced = len(w.data)
		if w.fd.Type == storage.TypeManifest {
			clear(w.disk.unlinked) // goleveldb syncs the folder together with a manifest.
		}
		return nil
	})
}
