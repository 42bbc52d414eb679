package server

import (
	"context"
	"io"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
)

const (
	// maxBacklog bounds the requests that are kept for a client while it is
	// not taking its replies.
	maxBacklog = 64 << 20
	minChunk   = 1 << 10
	maxChunk   = 1 << 20
)

// A backlog is the input that has been read ahead (see read_ahead.go). It is kept in chunks, so
// that it takes little more memory than its bytes.
type backlog struct {
	chunks [][]byte
	taken  int // The bytes of the first chunk that read has already returned.
	size   int // The bytes that read has yet to return.
}

// makeRoom makes sure that the last chunk has free space, and may wait for memory
// to do so. It reports false if the backlog is full or no memory was granted.
func (b *backlog) makeRoom(ctx context.Context, account *budget.Account) bool {
	if n := len(b.chunks); n > 0 && len(b.chunks[n-1]) < cap(b.chunks[n-1]) {
		return true
	}
	size := min(max(b.size, minChunk), maxChunk)
	if b.size >= maxBacklog || account.Acquire(ctx, size) != nil {
		return false
	}
	b.chunks = append(b.chunks, make([]byte, 0, size))
	return true
}

// fill reads once from src. Call makeRoom first.
func (b *backlog) fill(src io.Reader) (int, error) {
	last := &b.chunks[len(b.chunks)-1]
	n, err := src.Read((*last)[len(*last):cap(*last)])
	*last = (*last)[:len(*last)+n]
	b.size += n
	return n, err
}

// trim frees the last chunk if it is still empty.
func (b *backlog) trim(account *budget.Account) {
	if n := len(b.chunks); n > 0 && len(b.chunks[n-1]) == 0 {
		account.Release(cap(b.chunks[n-1]))
		b.chunks[n-1] = nil
		b.chunks = b.chunks[:n-1]
	}
}

// read moves the oldest input to p. The backlog must not be empty.
func (b *backlog) read(p []byte, account *budget.Account) int {
	first := b.chunks[0]
	n := copy(p, first[b.taken:])
	b.taken += n
	b.size -= n
	if b.taken == len(first) {
		account.Release(cap(first))
		b.chunks[0] = nil
		b.chunks = b.chunks[1:]
		b.taken = 0
	}
	return n
}
