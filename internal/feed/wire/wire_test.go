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

// encodedCommit returns a commit that follows prev, and sets one key to value.
func encodedCommit(prev binlog.Position, value []byte) []byte {
	change := binlog.Change{Op: binlog.OpSet, Row: binlog.Row{Key: binlog.KVKey([]byte("k")), Value: value}}
	end := binlog.Position{Epoch: prev.Epoch, Seq: prev.Seq + 1}
	return binlog.Commit{Prev: prev, End: end, Changes: []binlog.Change{change}}.Append(nil)
}

// pack returns the messages of one commit group.
func pack(t testing.TB, records ...[]byte) [][]byte {
	t.Helper()
	_, msgs, err := Pack(Header{Dataset: 7, Writer: 1}, records)
	if err != nil {
		t.Fatal(err)
	}
	return msgs
}

func TestEveryFlippedBitIsDamage(t *testing.T) {
	msg := pack(t, encodedCommit(binlog.Position{Epoch: 1}, []byte("value")))[0]
	for bit := range 8 * len(msg) {
		damaged := slices.Clone(msg)
		damaged[bit/8] ^= 1 << (bit % 8)
		if _, complete, err := new(Unpacker).Add(damaged); complete || !errors.Is(err, codec.ErrDamaged) {
			t.Fatalf("with bit %d flipped: %v", bit, err)
		}
	}
}

func TestANewerFormatIsNotTakenForDamage(t *testing.T) {
	msg := pack(t, encodedCommit(binlog.Position{Epoch: 1}, nil))[0]
	msg[versionOffset] = versionWithLevel + 1
	binary.BigEndian.PutUint32(msg[checksumOffset:], checksum(msg))
	if _, _, err := ParseLog(msg); !errors.Is(err, codec.ErrVersion) {
		t.Error(err)
	}
}

func TestAGroupIsReassembledOnlyFromAllItsPartsInOrder(t *testing.T) {
	value := make([]byte, 3*MaxMessage)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	parts := pack(t, encodedCommit(binlog.Position{Epoch: 1}, value))
	for name, test := range map[string]struct {
		order  []int
		groups int
	}{
		"in order":      {[]int{0, 1, 2, 3}, 1},
		"begun again":   {[]int{0, 1, 0, 1, 2, 3}, 1},
		"start trimmed": {[]int{1, 2, 3}, 0},
		"one missing":   {[]int{0, 1, 3}, 0},
		"one repeated":  {[]int{0, 1, 1, 2, 3}, 0},
	} {
		var unpacker Unpacker
		groups := 0
		for _, i := range test.order {
			group, complete, err := unpacker.Add(parts[i])
			wrongValue := complete && !bytes.Equal(group.Commits[0].Changes[0].Row.Value, value)
			if err != nil || len(parts[i]) > MaxMessage || wrongValue {
				t.Fatalf("%s: part %d: %v", name, i, err)
			}
			if complete {
				groups++
			}
		}
		if groups != test.groups {
			t.Errorf("%s: %d groups, want %d", name, groups, test.groups)
		}
	}
}

func TestAnEpochBeginsANewGroup(t *testing.T) {
	end := binlog.Position{Epoch: 1, Seq: 1}
	opening := binlog.Commit{Prev: end, End: binlog.Position{Epoch: 2, Seq: 1}}.Append(nil)
	records := [][]byte{encodedCommit(binlog.Position{Epoch: 1}, nil), opening}
	header, _, err := Pack(Header{Dataset: 7, Writer: 1}, records)
	if err != nil || header.End != end {
		t.Errorf("the group ends at %v: %v", header.End, err)
	}
}

// The fuzzer's bytes are put in a valid envelope, because the checksum would otherwise
// reject them all.
func FuzzLog(f *testing.F) {
	f.Add(pack(f, encodedCommit(binlog.Position{Epoch: 1}, []byte("value")))[0][envelopeSize:])
	f.Fuzz(func(t *testing.T, body []byte) {
		group, complete, _ := new(Unpacker).Add(EncodeEnvelope(KindLog, body))
		if complete && (group.Commits[0].Prev != group.Prev || group.Commits[len(group.Commits)-1].End != group.End) {
			t.Errorf("%+v is not what its header says", group)
		}
	})
}
