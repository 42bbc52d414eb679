// These tests check that the table of row types is complete, and that its lookups agree with it.

package rowtype

import (
	"slices"
	"testing"
)

func TestEveryEntryIsCompleteAndCanBeFound(t *testing.T) {
	for _, info := range table {
		if info.Name == "" || info.RedisName == "" || info.Layout == 0 || info.Order == 0 || info.Value == 0 {
			t.Errorf("the entry %+v leaves out a name, its layout, its order or its kind of value", info)
		}
		if *Of(info.Tag) != info {
			t.Errorf("two entries have the tag %q", info.Tag)
		}
		tag, found := ByName[byte](info.Name)
		if !found || tag != info.Tag {
			t.Errorf("two entries have the name %q", info.Name)
		}
	}
}

func TestAnUnknownTypeHasNoProperties(t *testing.T) {
	info := Of(byte(0))
	if info.Known() || info.IsContainer() || *info != (Info{}) {
		t.Errorf("the tag 0 is described as %+v", info)
	}
}

func TestListsOfTypes(t *testing.T) {
	inKeyOrder := InKeyOrder[byte]()
	if len(inKeyOrder) != len(table) || !slices.IsSorted(inKeyOrder) {
		t.Errorf("the types in key order are %q", inKeyOrder)
	}
	containers := Containers[byte]()
	if !slices.Contains(containers, 'h') || slices.Contains(containers, 'k') {
		t.Errorf("the containers are %q", containers)
	}
}
