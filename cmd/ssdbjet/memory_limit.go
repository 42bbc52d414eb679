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

// fixedMemory is an allowance for the embedded broker, the feed and compactions.
const fixedMemory = 352 << 20

// startMemoryLimit gives the garbage collector a memory limit that fits config,
// and keeps adjusting it until stop is called. It does nothing if the operator has
// set GOMEMLIMIT.
func startMemoryLimit(ctx context.Context, config daemon.Config) (stop func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	cache := int64(cmp.Or(config.CacheSize, leveldb.DefaultCache))
	writeBuffer := int64(cmp.Or(config.WriteBufferSize, leveldb.DefaultWriteBuffer))
	storeMemory := 2 * (cache + 3*writeBuffer)
	clientMemory := cmp.Or(config.ClientMemory, server.DefaultClientMemory)
	target := storeMemory + clientMemory + fixedMemory

	ctx, cancel := context.WithCancel(ctx)
	var limiter sync.WaitGroup
	limiter.Go(func() { budget.MaintainMemoryLimit(ctx, target) })
	return func() {
		cancel()
		limiter.Wait()
	}
}
