package verify

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// DescribeFault words a fault for the report of the verify command: which row it
// concerns, and what is wrong with it. Faults come from engine.Audit, which checks a
// store's sizes and indexes against its own rows.
func DescribeFault(fault engine.Fault) (row, problem string) {
	switch fault.Kind {
	case engine.FaultDeadlineCount:
		return "keys with a deadline", "wrong count"
	case engine.FaultScore:
		return fault.Key.String(), "wrong score index"
	case engine.FaultExpiry:
		return fault.Key.String(), "wrong expiry index"
	case engine.FaultContainerMeta:
		if fault.Key == nil {
			return "a name that is too long", "wrong size or ends"
		}
		return fmt.Sprintf("%s %q", fault.Key.Type(), fault.Key.Name()), "wrong size or ends"
	}
	return fault.Key.String(), "undecodable"
}
