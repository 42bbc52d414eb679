package datacmd_test

import (
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// clearStep chooses its code by a type's layout, and the code for two of the layouts
// names its type. It would delete the wrong rows for another type with such a layout.
func TestEveryContainerTypeCanBeCleared(t *testing.T) {
	for _, rowType := range rowtype.Containers[binlog.Type]() {
		info := rowtype.Of(rowType)
		isLikeHash := info.Layout == rowtype.NameAndField && info.Order == rowtype.ByKey
		hasOwnCode := rowType == binlog.ZSet || rowType == binlog.Queue
		if !isLikeHash && !hasOwnCode {
			t.Errorf("%v is not laid out like a hash: give it its own code in clearStep, and list it here", rowType)
		}
	}
}
