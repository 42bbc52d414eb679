// These tests check that no change to the public Go packages breaks a program that
// was written for an earlier release, and that the check itself finds such changes.

package compat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// loadAPI returns the packages that a user's program can import from the module
// in a folder.
func loadAPI(t *testing.T, folder string) *apidiff.Module {
	t.Helper()
	config := &packages.Config{
		Context: t.Context(),
		Dir:     folder,
		Env:     append(os.Environ(), "GOWORK=off"),
		Mode:    packages.NeedName | packages.NeedModule | packages.NeedFiles,
	}

	// A first pass lists the packages, so that only the public ones need compiling.
	var public []string
	for _, pkg := range loadPackages(t, config, "./...") {
		// The go command caches a test's result until a file or folder that the test
		// itself has opened changes. Reading the folder makes an edit rerun this test.
		if _, err := os.ReadDir(pkg.Dir); err != nil {
			t.Fatal(err)
		}
		internal := slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal")
		if pkg.Name != "main" && !internal {
			public = append(public, pkg.PkgPath)
		}
	}
	if len(public) == 0 {
		t.Fatalf("%s has no public package", folder)
	}

	config.Mode |= packages.NeedTypes
	module := new(apidiff.Module)
	for _, pkg := range loadPackages(t, config, public...) {
		module.Path = pkg.Module.Path
		module.Packages = append(module.Packages, pkg.Types)
	}
	return module
}

func loadPackages(t *testing.T, config *packages.Config, patterns ...string) []*packages.Package {
	t.Helper()
	loaded, err := packages.Load(config, patterns...)
	if err != nil {
		t.Fatal(err)
	}
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			t.Fatalf("cannot load %s from %s: %v", pkg.PkgPath, config.Dir, pkg.Errors)
		}
	}
	return loaded
}

// breakingChanges describes each change that can break a user's program.
func breakingChanges(released, current *apidiff.Module) []string {
	var messages []string
	for _, change := range apidiff.ModuleChanges(released, current).Changes {
		if !change.Compatible {
			messages = append(messages, change.Message)
		}
	}
	return messages
}

func TestGoAPIOfEveryReleaseIsKept(t *testing.T) {
	current := loadAPI(t, "../../..")
	for _, release := range testkit.Releases {
		t.Run(release.Name, func(t *testing.T) {
			released := loadAPI(t, release.Source(t))
			for _, message := range breakingChanges(released, current) {
				t.Errorf("this breaks programs, so keep the old form and add the new one beside it: %s", message)
			}
		})
	}
}

// writeModule writes a module in a temporary folder. declarations maps the path of
// each package to its code.
func writeModule(t *testing.T, declarations map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	files := map[string]string{"go.mod": "module example.com/m\n\ngo 1.26\n"}
	for path, text := range declarations {
		files[path+"/code.go"] = "package " + filepath.Base(path) + "\n" + text + "\n"
	}
	for name, text := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestAPICheckFindsBreakingChangesAndAllowsAdditions(t *testing.T) {
	cases := []struct {
		pkg, before, after string
		breaks             bool
	}{
		{pkg: "removedfunc", before: "func F() {}", after: "func G() {}", breaks: true},
		{pkg: "newparameter", before: "func F() {}", after: "func F(...int) {}", breaks: true},
		{pkg: "renamedfield", before: "type T struct{ A int }", after: "type T struct{ B int }", breaks: true},
		{
			pkg:    "widerinterface",
			before: "type I interface{ A() }",
			after:  "type I interface{ A(); B() }",
			breaks: true,
		},
		{
			pkg:    "incomparable",
			before: "type T struct{ A int }",
			after:  "type T struct{ A int; b []int }",
			breaks: true,
		},
		{pkg: "changedconstant", before: `const C = "a"`, after: `const C = "b"`, breaks: true},
		{pkg: "removedpackage", before: "func F() {}", after: "", breaks: true},
		{
			pkg:    "additions",
			before: "type T struct{ A int }",
			after:  "type T struct{ A, B int }; func (T) M() {}; func F() {}",
			breaks: false,
		},
		{pkg: "internal/hidden", before: "func F() {}", after: "func G() {}", breaks: false},
	}
	before := map[string]string{}
	after := map[string]string{}
	for _, c := range cases {
		before[c.pkg] = c.before
		if c.after != "" {
			after[c.pkg] = c.after
		}
	}

	oldAPI := loadAPI(t, writeModule(t, before))
	newAPI := loadAPI(t, writeModule(t, after))
	report := strings.Join(breakingChanges(oldAPI, newAPI), "\n")
	for _, c := range cases {
		if reported := strings.Contains(report, c.pkg); reported != c.breaks {
			t.Errorf("%s is reported: %v, want %v. The report is:\n%s", c.pkg, reported, c.breaks, report)
		}
	}
}
