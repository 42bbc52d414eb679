package engine

import (
	"errors"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

func TestStampsIncreaseAcrossARestartWithAnEarlierClock(t *testing.T) {
	dir := t.TempDir()
	key := binlog.KVKey([]byte("k"))
	var last binlog.Stamp
	for _, year := range []int{2030, 2020} {
		now := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
		e := mustOpen(t, dir, Options{Now: func() time.Time { return now }})
		if _, err := e.Lead(LeadOptions{}); err != nil {
			t.Fatal(err)
		}

		mustWrite(t, e, func(tx *Tx) { tx.Set(key, nil) })
		mustRead(t, e, func(v *View) {
			row, _ := v.Get(key)
			if !row.Stamp.After(last) {
				t.Errorf("stamp %v does not follow %v", row.Stamp, last)
			}
			last = row.Stamp
		})
		if err := e.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

// Every job increments a counter, and every second one then fails. The jobs run concurrently, so
// they share write groups. Only the increments of the jobs that succeeded may be stored.
func TestAFailedJobDoesNotFailItsGroup(t *testing.T) {
	e := mustLead(t, Options{}, LeadOptions{})
	counter := binlog.KVKey([]byte("n"))
	results := make(chan error)
	for i := range 200 {
		go func() {
			_, err := e.Write(func(tx *Tx) error {
				_, err := tx.Incr(counter, 1)
				if err == nil && i%2 == 1 {
					tx.Set(binlog.ZSetKey(containerName, []byte("member")), []byte("not a score"))
				}
				return err
			})
			results <- err
		}()
	}

	failed := 0
	for range 200 {
		if errors.Is(<-results, ErrNotInteger) {
			failed++
		}
	}
	mustRead(t, e, func(v *View) {
		count, _ := v.Value(counter)
		seq := v.State().Position.Seq
		if failed != 100 || string(count) != "100" || seq != 100 {
			t.Errorf("%d jobs failed, the counter is %s, the seq %d; want 100 each", failed, count, seq)
		}
	})
}
