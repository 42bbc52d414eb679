package main

import (
	"cmp"
	"context"
	"os"
	"sync"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/server"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// startMemoryLimit keeps the process near the memory that config calls for, until
// stop is called. An operator's own GOMEMLIMIT goes first.
func startMemoryLimit(ctx context.Context, config daemon.Config) (stop func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	const rest = 352 << 20 // for the broker, the feed and compactions
	cache := int64(cmp.Or(config.CacheSize, leveldb.DefaultCache))
	writeBuffer := int64(cmp.Or(config.WriteBufferSize, leveldb.DefaultWriteBuffer))
	target := 2*(cache+3*writeBuffer) + cmp.Or(config.ClientMemory, server.DefaultClientMemory) + rest

	ctx, cancel := context.WithCancel(ctx)
	var limiter sync.WaitGroup
	limiter.Go(func() { budget.LimitGarbage(ctx, target) })
	return func() {
		cancel()
		limiter.Wait()
	}
}
