package engine

// Local metadata are named values that other packages keep in the store, such as the
// node's role or how far a mirror has merged a peer's feed. They are written atomically
// with the rows that they describe, but they are not replicated.

// NodeMetaPrefix begins the names of the local metadata that describe the node and not
// its rows. They may hold a password, so a backup leaves them out.
const NodeMetaPrefix = "local/"

func localMetaKey(name string) []byte { return withPrefix(prefixLocalMeta, []byte(name)) }

// SetLocalMeta stores value under name, atomically with the rest of the Write. A nil
// value removes the name. The engine does not need to be leading.
func (tx *Tx) SetLocalMeta(name string, value []byte) {
	if value == nil {
		tx.overlay.delete(localMetaKey(name))
	} else {
		tx.overlay.put(localMetaKey(name), value)
	}
}

// LocalMeta returns what SetLocalMeta has stored under name, or nil.
func (v *View) LocalMeta(name string) []byte {
	if value, ok := v.get(localMetaKey(name)); ok {
		return value
	}
	return nil
}

// ScanLocalMeta visits everything that SetLocalMeta has stored.
func (v *View) ScanLocalMeta(visit func(name, value []byte)) {
	v.walk(keysWithPrefix(prefixLocalMeta), false, func(key, value []byte) bool {
		visit(key[1:], value)
		return true
	})
}
