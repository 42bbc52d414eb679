package testkit

import (
	"fmt"
	"testing"
	"time"
)

// WaitTimeout is how long a test waits for a condition. It allows for a busy machine.
const WaitTimeout = 90 * time.Second

const (
	minPollInterval = 2 * time.Millisecond
	maxPollInterval = 200 * time.Millisecond
)

// Eventually calls check until it returns "". Any other result says what is still
// wrong, and the test fails with the last such result after WaitTimeout.
func Eventually(t testing.TB, check func() string) {
	t.Helper()
	start := time.Now()
	for {
		problem := check()
		if problem == "" {
			return
		}
		waited := time.Since(start)
		if waited > WaitTimeout {
			t.Fatalf("gave up waiting: %s", problem)
		}
		// Polling slows down as the wait goes on, so that long waits cost little CPU.
		time.Sleep(min(minPollInterval+waited/20, maxPollInterval))
	}
}

// Unless returns the formatted message unless ok is true, in which case it
// returns "". It builds the result of a check for Eventually.
func Unless(ok bool, format string, args ...any) string {
	if ok {
		return ""
	}
	return fmt.Sprintf(format, args...)
}
