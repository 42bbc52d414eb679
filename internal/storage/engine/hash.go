package engine

import "github.com/ssdbjet/ssdbjet/binlog"

// A hash is the simplest container: its rows are stored in the order in which clients
// see them, and it has no index. The code that serves every type does all its work.

// ScanHash visits the fields of a hash that lie in r.
func (v *View) ScanHash(name []byte, r Range, visit func(binlog.Row) bool) {
	v.ScanFields(binlog.Hash, name, r, visit)
}
