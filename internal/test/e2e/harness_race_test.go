//go:build race

package e2e

// buildFlags makes the ssdbjet command run under the race detector, as the tests themselves do.
var buildFlags = []string{"-race"}
