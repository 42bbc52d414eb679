//go:build !race

package e2e

// buildFlags is empty when the tests run without the race detector. See harness_race_test.go.
var buildFlags []string
