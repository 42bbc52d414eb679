package event

// LostError says that a target answers, but no longer ends with the last batch
// that it took.
type LostError string

func (e LostError) Error() string { return string(e) }
