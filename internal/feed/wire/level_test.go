package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// commitAtLevel returns an encoded commit of that format level, which follows seq.
func commitAtLevel(level binlog.Level, seq uint64) []byte {
	change := binlog.Change{Op: binlog.OpSet, Row: binlog.Row{Key: binlog.KVKey([]byte("k")), Value: []byte("v")}}
	return binlog.Commit{
		Prev: binlog.Position{Epoch: 1, Seq: seq}, End: binlog.Position{Epoch: 1, Seq: seq + 1},
		Mirrored: true, Level: level, Changes: []binlog.Change{change},
	}.Append(nil)
}

func TestOnlyAHigherLevelNeedsVersion2(t *testing.T) {
	if msg := pack(t, commitAtLevel(binlog.Level1, 0))[0]; msg[versionOffset] != 1 {
		t.Errorf("a message of level 1 has version %d", msg[versionOffset])
	}
	mixed := pack(t, commitAtLevel(binlog.Level1, 0), commitAtLevel(binlog.Level2, 1))[0]
	if mixed[versionOffset] != 2 {
		t.Errorf("a message that ends at level 2 has version %d", mixed[versionOffset])
	}
	msg := Marshal(SinkReport{Level: binlog.Level2})
	if msg[versionOffset] != 1 || !bytes.Contains(msg, []byte(`"level":2`)) {
		t.Errorf("a report is %q", msg)
	}
}

func TestAReportWithoutALevelMeansLevel1(t *testing.T) {
	report, err := Unmarshal[SinkReport](EncodeEnvelope(kindControl, []byte(`{"id":"old"}`)))
	if err != nil || report.Level != binlog.Level1 {
		t.Errorf("level %v, %v", report.Level, err)
	}
}

func TestTheFrozenVersion2MessageIsRead(t *testing.T) {
	msg, err := os.ReadFile("testdata/level2.msg")
	if err != nil {
		t.Fatal(err)
	}
	group, complete, err := new(Unpacker).Add(msg)
	if !complete || len(group.Commits) != 2 {
		t.Fatalf("got %+v, %v", group, err)
	}
	last := group.Commits[1]
	levelRises := group.Commits[0].Level == binlog.Level1 && last.Level == binlog.Level2
	if !levelRises || !last.Mirrored || string(last.Changes[0].Row.Value) != "v" {
		t.Errorf("got %+v", group)
	}
}

func TestUnknownContentWithAGoodChecksumNeedsALaterRelease(t *testing.T) {
	// After the commit's header come the op, the key's length, the key "kk", the
	// state's length and the row's flags.
	header := len(binlog.Commit{}.AppendHeader(nil))
	for name, edit := range map[string]func(record []byte){
		"operation":   func(record []byte) { record[header] = 0x1f },
		"kind of row": func(record []byte) { record[header+2] = 'm' },
		"row flag":    func(record []byte) { record[header+5] |= 0x80 },
	} {
		record := commitAtLevel(binlog.Level1, 0)
		edit(record)
		_, _, err := new(Unpacker).Add(pack(t, record)[0])
		wantLaterRelease(t, err, name)
		// Without a checksum, as in a store, the same bytes are damage.
		if _, err := binlog.ParseCommit(record); !errors.Is(err, codec.ErrDamaged) {
			t.Errorf("an unknown %s without a checksum gave %v", name, err)
		}
	}

	msg := pack(t, commitAtLevel(binlog.MaxLevel(), 0))[0]
	msg[envelopeSize]++ // The level follows the envelope.
	binary.BigEndian.PutUint32(msg[checksumOffset:], checksum(msg))
	_, _, err := ParseLog(msg)
	wantLaterRelease(t, err, "message of level")
}

func wantLaterRelease(t *testing.T, err error, what string) {
	t.Helper()
	if !errors.Is(err, codec.ErrVersion) || errors.Is(err, codec.ErrDamaged) {
		t.Fatalf("an unknown %s gave %v", what, err)
	}
	if text := err.Error(); !strings.Contains(text, what) || !strings.Contains(text, "needs a later release") {
		t.Errorf("an unknown %s gave %q", what, text)
	}
}
