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

// fakeDisk is a storage in memory that knows which bytes are synced.
type fakeDisk struct {
	mu    sync.Mutex
	files map[storage.FileDesc]*fakeFile
	// unlinked holds removed journals, which a power cut may bring back.
	unlinked map[storage.FileDesc]*fakeFile
	meta     storage.FileDesc
	// fault is called, with mu held, before each operation, and may fail it.
	fault func(op string, fd storage.FileDesc) error
	// tableBytes counts what was written to tables.
	tableBytes int
}

type fakeFile struct {
	data   []byte
	synced int
}

func newFakeDisk() *fakeDisk {
	return &fakeDisk{files: map[storage.FileDesc]*fakeFile{}, unlinked: map[storage.FileDesc]*fakeFile{}}
}

// wrap is for store.Options.Wrap.
func (d *fakeDisk) wrap(folder storage.Storage) storage.Storage {
	folder.Close()
	return d
}

func (d *fakeDisk) setFault(fault func(op string, fd storage.FileDesc) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = fault
}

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

// afterPowerCut returns what a power cut might leave. Each file, by itself, keeps
// all, none or some of its unsynced bytes, perhaps with a lost page among them.
// mu must be held.
func (d *fakeDisk) afterPowerCut(rng *rand.Rand) *fakeDisk {
	left := newFakeDisk()
	all := maps.Clone(d.unlinked)
	maps.Copy(all, d.files)
	for _, fd := range slices.SortedFunc(maps.Keys(all), func(a, b storage.FileDesc) int { return int(a.Num - b.Num) }) {
		if d.files[fd] == nil && rng.IntN(2) == 0 {
			continue
		}
		f := all[fd]
		some := f.synced + rng.IntN(len(f.data)-f.synced+1)
		data := slices.Clone(f.data[:[]int{f.synced, some, max(f.synced, some&^4095), len(f.data)}[rng.IntN(4)]])
		if len(data) > some && rng.IntN(3) == 0 {
			clear(data[some:min(len(data), some+4096)])
		}
		left.files[fd] = &fakeFile{data, len(data)}
	}
	left.meta = d.meta
	return left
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
		r = fakeReader{bytes.NewReader(d.files[fd].data), d, fd}
		return nil
	})
	return r, err
}

func (d *fakeDisk) Create(fd storage.FileDesc) (w storage.Writer, err error) {
	err = d.do("create", fd, func() error {
		d.files[fd] = &fakeFile{}
		w = fakeWriter{d.files[fd], d, fd}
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
			clear(w.disk.unlinked) // goleveldb syncs the folder with it
		}
		return nil
	})
}
