package ldbread

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/journal"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ssdbjet/ssdbjet/internal/storage/ldbfile"
)

// sample is a LevelDB folder with one table and one journal, taken apart so that a test can
// change each piece.
type sample struct {
	manifestName, journalName, tableName string
	// These records get valid checksums when the sample is written, so that a change to one
	// reaches the code that parses it.
	manifestRecord, journalRecord []byte
	// journalTail is appended to the journal as it is.
	journalTail []byte
	table       []byte
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSample returns a folder that holds a=new and c=3.
func newSample(t testing.TB) sample {
	dir := t.TempDir()
	db, err := leveldb.OpenFile(dir, nil)
	check(t, err)
	check(t, db.Put([]byte("a"), []byte("1"), nil))
	check(t, db.Put([]byte("b"), []byte("2"), nil))
	check(t, db.Put([]byte("c"), []byte("3"), nil))
	check(t, db.CompactRange(util.Range{}))
	check(t, db.Close())
	// Opening it again writes a manifest that begins with the whole state.
	db, err = leveldb.OpenFile(dir, nil)
	check(t, err)
	var batch leveldb.Batch
	batch.Put([]byte("a"), []byte("new"))
	batch.Delete([]byte("b"))
	check(t, db.Write(&batch, nil))
	check(t, db.Close())

	var s sample
	var manifest, log []byte
	s.manifestName, manifest = onlyFile(t, dir, "MANIFEST-*")
	s.journalName, log = onlyFile(t, dir, "*.log")
	s.tableName, s.table = onlyFile(t, dir, "*.ldb")
	s.manifestRecord = unframe(t, manifest)
	s.journalRecord = unframe(t, log)
	return s
}

func onlyFile(t testing.TB, dir, pattern string) (name string, data []byte) {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) != 1 {
		t.Fatalf("%s matches %q, %v", pattern, paths, err)
	}
	data, err = os.ReadFile(paths[0])
	check(t, err)
	return filepath.Base(paths[0]), data
}

// unframe joins the records of a file in the journal format.
func unframe(t testing.TB, file []byte) (records []byte) {
	reader := journal.NewReader(bytes.NewReader(file), nil, true, true)
	for r, err := reader.Next(); err == nil; r, err = reader.Next() {
		record, err := io.ReadAll(r)
		check(t, err)
		records = append(records, record...)
	}
	return records
}

// frame returns a file in the journal format that holds one record.
func frame(t testing.TB, record []byte) []byte {
	var file bytes.Buffer
	writer := journal.NewWriter(&file)
	w, err := writer.Next()
	check(t, err)
	_, err = w.Write(record)
	check(t, err)
	check(t, writer.Close())
	return file.Bytes()
}

// read writes the sample to dir and opens it. It returns each key followed by its value.
func (s sample) read(t testing.TB, dir string) (rows []string, err error) {
	for name, data := range map[string][]byte{
		"CURRENT":      []byte(s.manifestName + "\n"),
		s.manifestName: frame(t, s.manifestRecord),
		s.journalName:  append(frame(t, s.journalRecord), s.journalTail...),
		s.tableName:    s.table,
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	db, err := Open(dir)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	db.Size(nil, []byte{0xff})
	keys := db.Scan(nil, nil)
	defer keys.Close()
	for keys.Next() {
		rows = append(rows, string(keys.Key), string(keys.Value))
	}
	return rows, keys.Err()
}

func TestJournalOverridesTables(t *testing.T) {
	rows, err := newSample(t).read(t, t.TempDir())
	if err != nil || !slices.Equal(rows, []string{"a", "new", "c", "3"}) {
		t.Fatalf("got %q, %v", rows, err)
	}
}

func TestImpossibleNumbersAreDamage(t *testing.T) {
	const tagSequence, tagDeletedTable, tagNewTable = 4, 6, 7
	huge := binary.AppendUvarint(nil, 1<<63)
	good := newSample(t)
	for name, damage := range map[string]func(*sample){
		"a block's length in a table's footer": func(s *sample) {
			s.table = slices.Clone(s.table)
			copy(s.table[len(s.table)-ldbfile.FooterSize:], slices.Concat([]byte{0}, huge))
		},
		"a key's length in a journal": func(s *sample) {
			s.journalRecord = slices.Concat(s.journalRecord, []byte{0}, huge)
		},
		"a level in the manifest": func(s *sample) {
			s.manifestRecord = slices.Concat(s.manifestRecord, []byte{tagDeletedTable}, huge, []byte{1})
		},
		"a short key in the manifest": func(s *sample) {
			s.manifestRecord = slices.Concat(s.manifestRecord, []byte{tagNewTable, 1, 9, 99, 0, 0})
		},
		"the manifest's sequence": func(s *sample) {
			s.manifestRecord = slices.Concat(s.manifestRecord, []byte{tagSequence}, huge)
		},
	} {
		s := good
		damage(&s)
		if _, err := s.read(t, t.TempDir()); err == nil || !strings.Contains(err.Error(), "is damaged") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// FuzzOpen checks that any folder gives either an error or keys in order, and never a panic.
func FuzzOpen(f *testing.F) {
	seed := newSample(f)
	f.Add(seed.manifestRecord, seed.journalRecord, []byte(nil), seed.table)
	f.Add(seed.manifestRecord, seed.journalRecord, frame(f, seed.journalRecord), seed.table)
	f.Add(seed.manifestRecord, seed.journalRecord, frame(f, seed.journalRecord)[:10], seed.table)
	firstHalf := func(b []byte) []byte { return b[:len(b)/2] }
	f.Add(firstHalf(seed.manifestRecord), seed.journalRecord[:batchHeader], []byte(nil), firstHalf(seed.table))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, manifestRecord, journalRecord, journalTail, table []byte) {
		s := seed
		s.manifestRecord = manifestRecord
		s.journalRecord = journalRecord
		s.journalTail = journalTail
		s.table = table
		rows, err := s.read(t, dir)
		for i := 2; err == nil && i < len(rows); i += 2 {
			if rows[i-2] >= rows[i] {
				t.Fatalf("the keys are out of order: %q", rows)
			}
		}
	})
}
