// Package layout has no code. Its tests read the project's source, and check which
// folder may import which, that no code forgets a row type, that the manual has every
// row type and operation, and that the manual and the source name only files that exist.
package layout
