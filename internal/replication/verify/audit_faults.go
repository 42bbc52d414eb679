package verify

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Describe puts what an audit has found into words.
func Describe(f engine.Fault) (row, how string) {
	switch f.Kind {
	case engine.FaultCount:
		return "keys with a deadline", "wrong count"
	case engine.FaultScore:
		return f.Key.String(), "wrong score index"
	case engine.FaultExpiry:
		return f.Key.String(), "wrong expiry index"
	case engine.FaultContainerMeta:
		if f.Key == nil {
			return "a name that is too long", "wrong size or ends"
		}
		return fmt.Sprintf("%s %q", f.Key.Type(), f.Key.Name()), "wrong size or ends"
	}
	return f.Key.String(), "undecodable"
}
