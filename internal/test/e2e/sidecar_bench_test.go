package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These benchmarks measure a sidecar's first COPY from a real SSDB, whose binary SSDB_SERVER must name.

// BenchmarkSidecarCopy times a real SSDB slave and a sidecar from their start to SYNC. The sidecar's time
// includes its check of every row.
func BenchmarkSidecarCopy(b *testing.B) {
	for _, keys := range []int{100_000, 500_000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			master := testkit.StartSSDB(b, testkit.SSDBOptions{})
			testkit.Fill(b, master.Client(), keys)
			rows := float64(keys + 5*(keys/4))
			for b.Loop() {
				began := time.Now()
				slave := testkit.StartSSDB(b, testkit.SSDBOptions{SlaveOf: master.Addr})
				for c := slave.Client(); ssdbInfo(b, c, "status") != "SYNC"; {
					time.Sleep(20 * time.Millisecond)
				}

				theirs := time.Since(began)
				slave.Kill()

				began = time.Now()
				sidecar := startNode(b, "--upstream", "ssdb://"+master.Addr)
				for sidecar.status().Following[0].State != sink.Sync {
					time.Sleep(20 * time.Millisecond)
				}

				ours := time.Since(began)
				b.ReportMetric(rows/theirs.Seconds(), "slave-rows/s")
				b.ReportMetric(rows/ours.Seconds(), "sidecar-rows/s")
				b.ReportMetric(theirs.Seconds()/ours.Seconds(), "times-as-fast")
				reportSidecarPeak(b, sidecar)
				sidecar.kill()
			}
		})
	}
}

// BenchmarkSidecarMemory measures a sidecar's peak memory. Even the smallest dataset fills its buffers, so
// any memory that grows with the dataset would show.
func BenchmarkSidecarMemory(b *testing.B) {
	for _, keys := range []int{100_000, 300_000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			master := testkit.StartSSDB(b, testkit.SSDBOptions{})
			testkit.Fill(b, master.Client(), keys)
			for b.Loop() {
				sidecar := startNode(b, "--upstream", "ssdb://"+master.Addr, "--cache-size", "4MiB",
					"--write-buffer-size", "4MiB")
				sidecar.awaitFollowing(sink.Sync, "")
				reportSidecarPeak(b, sidecar)
				sidecar.kill()
			}
		})
	}
}

func reportSidecarPeak(b *testing.B, sidecar *node) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", sidecar.cmd.Process.Pid))
	if peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); peak != nil {
		kib, _ := strconv.ParseFloat(string(peak[1]), 64)
		b.ReportMetric(kib/1024, "sidecar-peak-MiB")
	}
}
