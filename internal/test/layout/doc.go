// Package layout has no code. Its tests read the project's source, and check two
// rules: which folder may import which, and that no code forgets a row type.
package layout
