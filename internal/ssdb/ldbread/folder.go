package ldbread

import (
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/ldbfile"
)

var errReadOnly = errors.New("the folder is open for reading only")

// folder is the storage.Storage through which goleveldb sees a LevelDB folder. It refuses
// every write. It also hides the journals, which goleveldb would replay wrongly.
type folder struct {
	// manifestFile is the manifest that the file CURRENT names.
	manifestFile storage.FileDesc
	// manifest is filled in by Open, before goleveldb is given the folder.
	manifest    ldbfile.Manifest
	paths       map[storage.FileDesc]string
	fingerprint uint64
}

// readFolder lists the manifests, journals and tables in dir.
func readFolder(dir string) (*folder, error) {
	current, err := os.ReadFile(filepath.Join(dir, "CURRENT"))
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}

	f := &folder{paths: map[storage.FileDesc]string{}}
	hash := fnv.New64a()
	for _, entry := range entries {
		fd, ok := parseFileName(entry.Name())
		if !ok {
			continue
		}
		f.paths[fd] = filepath.Join(dir, entry.Name())
		info, err := os.Stat(f.paths[fd])
		if err != nil {
			return nil, err
		}
		fmt.Fprintln(hash, entry.Name(), info.Size(), info.ModTime().UnixNano())
	}
	f.fingerprint = hash.Sum64()

	f.manifestFile, _ = parseFileName(strings.TrimSpace(string(current)))
	if f.paths[f.manifestFile] == "" {
		return nil, errors.New("the manifest that CURRENT names is missing; copy the whole folder")
	}
	return f, nil
}

// parseFileName reads a name such as 000006.log, 000008.ldb or MANIFEST-000002. It
// returns false for any other kind of file. Old versions of LevelDB end the names of
// tables with .sst.
func parseFileName(name string) (fd storage.FileDesc, ok bool) {
	number, extension, _ := strings.Cut(name, ".")
	switch extension {
	case "log":
		fd.Type = storage.TypeJournal
	case "ldb", "sst":
		fd.Type = storage.TypeTable
	case "":
		number, ok = strings.CutPrefix(name, "MANIFEST-")
		if ok {
			fd.Type = storage.TypeManifest
		}
	}
	var err error
	fd.Num, err = strconv.ParseInt(number, 10, 64)
	return fd, err == nil && fd.Type != 0
}

func (f *folder) filesOfTypes(types storage.FileType) (fds []storage.FileDesc) {
	for fd := range f.paths {
		if fd.Type&types != 0 {
			fds = append(fds, fd)
		}
	}
	return fds
}

// List implements storage.Storage. It never lists a journal.
func (f *folder) List(types storage.FileType) ([]storage.FileDesc, error) {
	return f.filesOfTypes(types &^ storage.TypeJournal), nil
}

// Open implements storage.Storage. It checks a table's footer, because goleveldb would
// trust the numbers in it.
func (f *folder) Open(fd storage.FileDesc) (storage.Reader, error) {
	if f.paths[fd] == "" {
		return nil, fmt.Errorf("%s is missing; copy the whole folder while its program is stopped", fd)
	}
	file, err := os.Open(f.paths[fd])
	if err != nil {
		return nil, err
	}
	if fd.Type == storage.TypeTable {
		if err := ldbfile.CheckFooter(file, f.manifest.Tables[fd.Num].Size); err != nil {
			file.Close()
			return nil, fmt.Errorf("%s is damaged: %w", fd, err)
		}
	}
	return file, nil
}

// The rest of storage.Storage follows. Lock does nothing, because the DB holds the
// folder's lock already.

func (f *folder) GetMeta() (storage.FileDesc, error)            { return f.manifestFile, nil }
func (f *folder) Lock() (storage.Locker, error)                 { return f, nil }
func (*folder) Unlock()                                         {}
func (*folder) Log(string)                                      {}
func (*folder) Close() error                                    { return nil }
func (*folder) SetMeta(storage.FileDesc) error                  { return errReadOnly }
func (*folder) Create(storage.FileDesc) (storage.Writer, error) { return nil, errReadOnly }
func (*folder) Remove(storage.FileDesc) error                   { return errReadOnly }
func (*folder) Rename(_, _ storage.FileDesc) error              { return errReadOnly }
