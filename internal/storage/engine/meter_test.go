package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// randomMeter refuses values and suspends scans at random.
type randomMeter struct {
	random *rand.Rand
	reader *MeteredReader
}

func (m randomMeter) Step() error {
	if m.random.IntN(4) == 0 {
		m.reader.Suspend()
	}
	return nil
}

func (m randomMeter) Keep(int) bool { return m.random.IntN(4) > 0 }

func (randomMeter) Wait(int) error { return nil }

func TestInterruptedScansSeeEachRowOnce(t *testing.T) {
	e := mustLead(t, Options{}, LeadOptions{})
	var want []string
	mustWrite(t, e, func(tx *Tx) {
		for i := range 500 {
			field := fmt.Sprintf("%03d", i)
			want = append(want, field+"=v"+field)
			tx.Set(binlog.HashKey([]byte("h"), []byte(field)), []byte("v"+field))
		}
	})

	var metered MeteredReader
	metered.Meter = randomMeter{random: rand.New(rand.NewPCG(1, 2)), reader: &metered}
	for _, reverse := range []bool{false, true} {
		var got []string
		err := e.Read(func(v *View) error {
			metered.Attach(v)
			defer metered.Detach(v)
			v.ScanHash([]byte("h"), Range{Reverse: reverse}, func(row binlog.Row) bool {
				v.Size(binlog.Hash, []byte("h")) // This read may suspend the scan during the visit.
				got = append(got, string(row.Key.Field())+"="+string(row.Value))
				return true
			})
			return nil
		})
		if reverse {
			slices.Reverse(got)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("reverse %v: %v, with %d rows", reverse, err, len(got))
		}
	}
}
