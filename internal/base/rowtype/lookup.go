package rowtype

import "slices"

// The functions in this file are generic so that they can take and return a
// binlog.Type. This package cannot name that type, because binlog imports it.

// byTag indexes the table, so that a lookup on the write path is one array access.
var byTag = indexByTag()

func indexByTag() *[256]Info {
	var index [256]Info
	for _, info := range table {
		index[info.Tag] = info
	}
	return &index
}

// Of describes the type t. The caller must not change the result.
func Of[T ~byte](t T) *Info { return &byTag[t] }

// All returns every type, in the order in which a command looks for a name.
func All[T ~byte]() []T {
	types := make([]T, len(table))
	for i, info := range table {
		types[i] = T(info.Tag)
	}
	return types
}

// InKeyOrder returns every type, in the order in which their rows sort.
func InKeyOrder[T ~byte]() []T {
	types := All[T]()
	slices.Sort(types)
	return types
}

// Containers returns the types whose rows are grouped under a name, in the order
// in which their rows sort.
func Containers[T ~byte]() []T {
	return slices.DeleteFunc(InKeyOrder[T](), func(t T) bool { return !Of(t).IsContainer() })
}

// ByName returns the type whose Name is name, and whether there is one.
func ByName[T ~byte](name string) (T, bool) {
	for _, info := range table {
		if info.Name == name {
			return T(info.Tag), true
		}
	}
	return 0, false
}
