package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

func record(prev binlog.Position, value []byte) []byte {
	change := binlog.Change{Op: binlog.OpSet, Row: binlog.Row{Key: binlog.KVKey([]byte("k")), Value: value}}
	return binlog.Commit{Prev: prev, End: binlog.Position{Epoch: prev.Epoch, Seq: prev.Seq + 1}, Changes: []binlog.Change{change}}.Append(nil)
}

func pack(t testing.TB, records ...[]byte) [][]byte {
	t.Helper()
	_, msgs, err := Pack(Header{Dataset: 7, Writer: 1}, records)
	if err != nil {
		t.Fatal(err)
	}
	return msgs
}

func TestEveryFlippedBitIsDamage(t *testing.T) {
	msg := pack(t, record(binlog.Position{Epoch: 1}, []byte("value")))[0]
	for bit := range 8 * len(msg) {
		damaged := slices.Clone(msg)
		damaged[bit/8] ^= 1 << (bit % 8)
		if _, whole, err := new(Unpacker).Add(damaged); whole || !errors.Is(err, codec.ErrDamaged) {
			t.Fatalf("with bit %d flipped: %v", bit, err)
		}
	}
}

func TestANewerFormatIsNotTakenForDamage(t *testing.T) {
	msg := pack(t, record(binlog.Position{Epoch: 1}, nil))[0]
	msg[2] = versionWithLevel + 1
	binary.BigEndian.PutUint32(msg[4:], checksum(msg))
	if _, _, err := ParseLog(msg); !errors.Is(err, codec.ErrVersion) {
		t.Error(err)
	}
}

func TestParts(t *testing.T) {
	value := make([]byte, 3*MaxMessage)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	parts := pack(t, record(binlog.Position{Epoch: 1}, value))
	for name, c := range map[string]struct {
		order []int
		runs  int
	}{
		"in order":      {[]int{0, 1, 2, 3}, 1},
		"begun again":   {[]int{0, 1, 0, 1, 2, 3}, 1},
		"start trimmed": {[]int{1, 2, 3}, 0},
		"one missing":   {[]int{0, 1, 3}, 0},
		"one repeated":  {[]int{0, 1, 1, 2, 3}, 0},
	} {
		var u Unpacker
		runs := 0
		for _, i := range c.order {
			run, whole, err := u.Add(parts[i])
			if err != nil || len(parts[i]) > MaxMessage || whole && !bytes.Equal(run.Commits[0].Changes[0].Row.Value, value) {
				t.Fatalf("%s: part %d: %v", name, i, err)
			} else if whole {
				runs++
			}
		}
		if runs != c.runs {
			t.Errorf("%s: %d runs, want %d", name, runs, c.runs)
		}
	}
}

func TestAnEpochBeginsARun(t *testing.T) {
	end := binlog.Position{Epoch: 1, Seq: 1}
	opening := binlog.Commit{Prev: end, End: binlog.Position{Epoch: 2, Seq: 1}}.Append(nil)
	if h, _, err := Pack(Header{Dataset: 7, Writer: 1}, [][]byte{record(binlog.Position{Epoch: 1}, nil), opening}); err != nil || h.End != end {
		t.Errorf("the run ends at %v: %v", h.End, err)
	}
}

// The fuzzer's bytes are put in a sound envelope, or the checksum would stop them all.
func FuzzLog(f *testing.F) {
	f.Add(pack(f, record(binlog.Position{Epoch: 1}, []byte("value")))[0][envelopeSize:])
	f.Fuzz(func(t *testing.T, body []byte) {
		run, whole, _ := new(Unpacker).Add(EncodeEnvelope(KindLog, body))
		if whole && (run.Commits[0].Prev != run.Prev || run.Commits[len(run.Commits)-1].End != run.End) {
			t.Errorf("%+v is not what its header says", run)
		}
	})
}
