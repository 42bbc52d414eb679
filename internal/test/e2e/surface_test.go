package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This test checks that the current build keeps every name that a release has promised. The other
// surface_*_test.go files collect the facts that it compares.

// surface is what users' programs and scripts can rely on in one build: its commands, flags, routes,
// metrics and JSON fields. Each fact about it is a line of text. A release's facts are frozen in testdata,
// and later builds may only add facts.
type surface struct {
	t *testing.T
	// program is the build that is observed.
	program string

	mu    sync.Mutex
	facts map[string]bool
}

// observeSurface runs a build, and records its facts. requests are the client commands to try.
func observeSurface(t *testing.T, program string, requests []clientRequest) *surface {
	s := &surface{t: t, program: program, facts: map[string]bool{}}
	s.observeHelp()
	s.observeRequests(requests)
	s.observeRunningNodes()
	return s
}

func (s *surface) record(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.facts[fmt.Sprintf(format, args...)] = true
}

func (s *surface) has(fact string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.facts[fact]
}

func (s *surface) sorted() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.facts))
}

// keeps reports whether a released fact still holds. A request that got an error in the release may now
// get any reply, as long as it is still understood.
func (s *surface) keeps(fact string) bool {
	request, failed := strings.CutSuffix(fact, otherError)
	if !failed {
		return s.has(fact)
	}
	return slices.ContainsFunc(s.sorted(), func(other string) bool { return strings.HasPrefix(other, request) })
}

// await repeats provoke until a fact has been recorded.
func (s *surface) await(fact string, provoke func()) {
	s.t.Helper()
	testkit.Eventually(s.t, func() string {
		provoke()
		return testkit.Unless(s.has(fact), "this was never seen: %s", fact)
	})
}

// enumFields are the JSON fields whose values programs compare with fixed words.
var enumFields = []string{"role", "kind", "op", "type", "phase", "how"}

// recordJSON records the path and type of each field in a JSON document.
func (s *surface) recordJSON(document, text string) {
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		s.t.Errorf("the %s is not JSON: %.200q: %v", document, text, err)
	}
	s.recordValue("json "+document+" ", value)
}

func (s *surface) recordValue(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			s.recordValue(path+"."+name, field)
			if slices.Contains(enumFields, name) {
				s.record("%s.%s = %v", path, name, field)
			}
		}
	case []any:
		s.record("%s array", path)
		for _, item := range value {
			s.recordValue(path+"[]", item)
		}
	case string:
		s.record("%s string", path)
	case float64:
		s.record("%s number", path)
	case bool:
		s.record("%s boolean", path)
	}
}

// frozenSurface reads a release's facts from testdata.
func frozenSurface(t *testing.T, release testkit.Release) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", release.Name, "surface.txt"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// freezeSurface writes the facts of a release's own binary.
func freezeSurface(t *testing.T, release testkit.Release, folder string) {
	s := observeSurface(t, release.Binary(t), documentedRequests(t, release))
	writeSample(t, folder, "surface.txt", []byte(strings.Join(s.sorted(), "\n")+"\n"))
}

func TestSurfaceOfEveryReleaseIsKept(t *testing.T) {
	t.Parallel()
	// The go command caches a test's result until a file or folder that the test has opened changes. This
	// package does not import cmd/ssdbjet, so it opens that folder to make changes there count.
	if _, err := os.ReadDir("../../../cmd/ssdbjet"); err != nil {
		t.Fatal(err)
	}

	var frozen []string
	for _, release := range testkit.Releases {
		frozen = append(frozen, frozenSurface(t, release)...)
	}

	slices.Sort(frozen)
	frozen = slices.Compact(frozen)
	present := observeSurface(t, binary, requestsIn(t, frozen))
	for _, fact := range frozen {
		if !present.keeps(fact) {
			t.Errorf("this was released, but no longer holds: %s", fact)
		}
	}
}
