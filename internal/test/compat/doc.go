// Package compat has no code. Its tests compare the exported Go API with that of
// every release.
package compat
