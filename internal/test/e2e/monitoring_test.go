package e2e

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests check the Prometheus metrics and the status page.

// scrape returns the Prometheus metrics of the node whose --http address is addr.
func scrape(t *testing.T, addr string) string {
	t.Helper()
	answer, err := http.Get("http://" + addr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode != http.StatusOK {
		t.Fatalf("%s, %v: %s", answer.Status, err, text)
	}
	return string(text)
}

// This test checks the values of some metrics, and that every metric in the alert rules and in the manual
// exists.
func TestMetricsAndAlerts(t *testing.T) {
	t.Parallel()
	web := testkit.FreeAddr(t)
	replicaWeb := testkit.FreeAddr(t)
	master := startNode(t, "--http", web)
	replica := startNode(t, "--http", replicaWeb, "--replica-of", master.feed)
	master.do("set", "a", "1")
	master.do("set", "b", "2")
	replica.mustEqual(master)
	master.await("a sink in SYNC", func(s daemon.Status) bool { return len(s.Sinks) == 1 && s.Sinks[0].State == "SYNC" })

	mustRun(t, "verify", "--addr", replica.addr)
	text := scrape(t, web) + scrape(t, replicaWeb)
	for _, line := range []string{
		`position_seq 2`,
		`healthy 1`,
		`verify_differences 0`,
		`store_writable 1`,
		`feed_publishing{.*} 1`,
		`sink_state{.*state="SYNC"} 1`,
		`link_state{.*state="SYNC"} 1`, `link_state{.*state="COPY"} 0`, `link_lag_changes{.*} 0`,
		`command_duration_seconds_count{access="write",command="set"} 2`,
	} {
		if !regexp.MustCompile(`(?m)^ssdbjet_` + line + `$`).MatchString(text) {
			t.Errorf("no metric is like %s", line)
		}
	}

	for _, path := range []string{"../../../deploy/alerts.yml", "../../../docs/reference/monitoring.md"} {
		file, err := os.ReadFile(path)
		names := regexp.MustCompile(`ssdbjet_[a-z_]+`).FindAllString(string(file), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric: %v", path, err)
		}
		for _, name := range names {
			if !strings.Contains(text, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which does not exist", path, name)
			}
		}
	}

	master.stop()
	testkit.Eventually(t, func() string {
		return testkit.Unless(strings.Contains(scrape(t, replicaWeb), "\nssdbjet_healthy 0\n"),
			"the replica stays healthy")
	})
}

// Chromium renders the status page of a relay. One sink has HTML in its name, which must be escaped.
func TestStatusPageInABrowser(t *testing.T) {
	browser, err := exec.LookPath("chromium")
	if err != nil || testing.Short() {
		t.Skip("needs chromium, and no -short")
	}

	t.Parallel()
	web := testkit.FreeAddr(t)
	master := startNode(t, "--sync-speed", "100KiB")
	testkit.Fill(t, master.client(), 2000)
	relay := startNode(t, "--replica-of", master.feed, "--feed", "main", "--http", web)
	relay.mustEqual(master)

	startNode(t, "--replica-of", relay.feed, "--advertise", "<img src=x>:1")
	relay.await("a sink in SYNC", func(s daemon.Status) bool { return len(s.Sinks) == 1 && s.Sinks[0].State == "SYNC" })

	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	page, err := exec.CommandContext(ctx, browser,
		"--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir(),
		"--virtual-time-budget=3500", "--dump-dom", "http://"+web).Output()

	if err != nil {
		t.Fatal(err)
	}
	for text, times := range map[string]int{
		">HEALTHY<":                1,
		">SYNC<":                   2,
		`<path class="good"`:       2,
		"<polyline":                2,
		">" + master.feed + "</b>": 1,
		">&lt;img src=x&gt;:1</b>": 1,
		"<img":                     0,
	} {
		if got := strings.Count(string(page), text); got != times {
			t.Errorf("%q is there %d times, not %d, in %s", text, got, times, page)
		}
	}
}
