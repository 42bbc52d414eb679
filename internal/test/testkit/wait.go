package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// WaitTimeout is how long a test waits for a condition on a busy machine.
const WaitTimeout = 90 * time.Second

// Eventually waits until unmet returns "", and fails with its last answer if
// that does not happen.
func Eventually(t testing.TB, unmet func() string) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(min(2*time.Millisecond+time.Since(began)/20, 200*time.Millisecond)) {
		if complaint := unmet(); complaint == "" {
			return
		} else if time.Since(began) > WaitTimeout {
			t.Fatalf("gave up waiting: %s", complaint)
		}
	}
}

// Unless returns "" if ok, and otherwise the complaint. It is for Eventually.
func Unless(ok bool, format string, args ...any) string {
	if ok {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

var (
	firstPort = rand.Uint32N(20000)
	portsUsed atomic.Uint32
)

// FreeAddr returns a loopback address that nothing listens on. Its port lies
// below those that the system hands out, so it stays free across a restart.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+(firstPort+portsUsed.Add(1))%20000)
		if ln, err := net.Listen("tcp", address); err == nil {
			ln.Close()
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}
