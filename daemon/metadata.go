package daemon

import (
	"encoding/json"
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// recordVersion is the format version of every record that the daemon stores.
const recordVersion = 1

// metadata reads and writes the daemon's records in the store's local metadata, which is not
// replicated. A record is a JSON object with a field "version".
type metadata struct {
	store *engine.Engine
	// dir is the data folder. It is used only in messages.
	dir string
}

// load decodes the record with the given name into record, and reports whether there is one.
func (m metadata) load(name string, record any) (found bool, err error) {
	err = m.store.ReadLatest(func(v *engine.View) error {
		stored := v.LocalMeta(name)
		found = stored != nil
		if found && !decodeRecord(stored, record) {
			return fmt.Errorf("the local metadata %q in %s is in an unknown format: %w", name, m.dir, codec.ErrVersion)
		}
		return nil
	})
	return found, err
}

func (m metadata) save(name string, record any) error { return m.write(name, encodeRecord(record)) }

func (m metadata) delete(name string) error { return m.write(name, nil) }

func (m metadata) write(name string, value []byte) error {
	_, err := m.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(name, value)
		return nil
	})
	return err
}

func encodeRecord(record any) []byte {
	encoded, _ := json.Marshal(record) // The daemon's records hold only types that always encode.
	return encoded
}

// decodeRecord reports false if stored is not a record of the version that this release knows.
func decodeRecord(stored []byte, record any) bool {
	var header struct{ Version int }
	if err := json.Unmarshal(stored, &header); err != nil || header.Version != recordVersion {
		return false
	}
	return json.Unmarshal(stored, record) == nil
}
