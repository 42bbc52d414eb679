package engine

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

func writeAtLevel2(tx *Tx) error {
	if err := tx.NeedLevel(binlog.Level2); err != nil {
		return err
	}
	tx.Set(binlog.KVKey([]byte("k")), []byte("v"))
	return nil
}

func TestTheLevelRisesOnlyWithAStoredChange(t *testing.T) {
	refusal := errors.New("refused")
	checkResult := refusal
	dir := t.TempDir()
	e := mustOpen(t, dir, Options{CheckLevel: func(binlog.Level) error { return checkResult }})
	before, err := e.Lead(LeadOptions{})
	if err != nil {
		t.Fatal(err)
	}

	// write runs fn, and checks its error, the resulting level and the FORMAT file.
	write := func(fn func(*Tx) error, wantErr error, level binlog.Level, format string) {
		t.Helper()
		if _, err := e.Write(fn); !errors.Is(err, wantErr) {
			t.Fatalf("the write gave %v, want %v", err, wantErr)
		}
		formatFile, err := os.ReadFile(filepath.Join(dir, "FORMAT"))
		if got := e.State().Level; got != level || string(formatFile) != format {
			t.Fatalf("level %v in format %q (%v), want level %v in %q", got, formatFile, err, level, format)
		}
	}

	// CheckLevel refuses.
	write(writeAtLevel2, refusal, binlog.Level1, "ssdbjet 1\n")

	// CheckLevel agrees. The first write fails, the second changes no row, and the third counts.
	checkResult = nil
	write(func(tx *Tx) error { return errors.Join(writeAtLevel2(tx), refusal) }, refusal, binlog.Level1, "ssdbjet 1\n")
	write(func(tx *Tx) error { return tx.NeedLevel(binlog.Level2) }, nil, binlog.Level1, "ssdbjet 1\n")
	write(writeAtLevel2, nil, binlog.Level2, "ssdbjet 2\n")

	// Once the level has risen, CheckLevel is not asked again.
	checkResult = refusal
	write(writeAtLevel2, nil, binlog.Level2, "ssdbjet 2\n")

	records, err := e.ReadLog(before, 1)
	if err != nil {
		t.Fatal(err)
	}
	if commit, err := binlog.ParseCommit(records[0]); err != nil || commit.Level != binlog.Level2 {
		t.Errorf("the commit that raised the level is %+v, %v", commit, err)
	}
	if err := e.Close(); err != nil {
		t.Fatal(err)
	}
	if level := mustOpen(t, dir, Options{}).State().Level; level != binlog.Level2 {
		t.Errorf("the folder opens at level %v", level)
	}
}
