package datacmd

// This file turns a request's indexes into a part of a sequence. The sequence may
// be a value's bytes, a queue's items, or a sorted set's members by rank.

// A window is count consecutive elements of a sequence, starting at offset.
type window struct{ offset, count int64 }

// A windowFunc turns a request's two numbers into a window of a sequence that has
// size elements. The result never reaches outside the sequence.
type windowFunc func(first, second, size int64) window

// redisWindow is the elements from index start to index stop, both included. A
// negative index counts from the end. Indexes outside the sequence are clamped.
func redisWindow(start, stop, size int64) window {
	if start < 0 {
		start = max(start+size, 0)
	}
	if stop < 0 {
		stop += size
	}
	stop = min(stop, size-1)
	if start > stop {
		return window{}
	}
	return window{offset: start, count: stop - start + 1}
}

// ssdbWindow is like redisWindow, but is empty if start is before the first element.
func ssdbWindow(start, stop, size int64) window {
	if start < -size {
		return window{}
	}
	return redisWindow(start, stop, size)
}

// last returns the index of the last element of a window that is not empty.
func (w window) last() int64 { return w.offset + w.count - 1 }

// An end is one end of an ordered container. A sorted set's front has its lowest
// scores.
type end bool

const (
	front end = false
	back  end = true
)

// reverse reports whether a scan that starts at this end runs backwards.
func (e end) reverse() bool { return e == back }
