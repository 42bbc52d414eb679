package natssink

import (
	"context"
	"math"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// This file works out how large a stream may be within its NATS account's limits.

// maxHeadroom is the most of a quota that is kept free. A small quota keeps a quarter.
const maxHeadroom = 8 << 20

// quota is the disk space that an account's limits leave for one copy of a stream.
type quota struct {
	// free is the space that is neither used nor reserved. It is negative if the
	// limit has been lowered below what is in use.
	free int64
	// headroom is how much must stay free. NATS counts a new message against the quota
	// before the stream drops an old one. So a stream that can fill the quota stops
	// taking messages, instead of dropping its oldest.
	headroom int64
	// perStream is the largest size that one stream may have.
	perStream int64
}

// fetchQuota asks NATS for the account's quota, for a stream with that many replicas.
//
// The user may lack the permission to ask. Without an answer, fetchQuota returns an
// unlimited quota, and leaves it to NATS to refuse a stream that is too large.
func (t *Target) fetchQuota(ctx context.Context, replicas int) quota {
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	account, err := t.conn.JS.AccountInfo(ctx)
	if err != nil {
		t.log.Debug("the account's quota is unknown", "error", t.explain(err))
		account = &jetstream.AccountInfo{}
	}
	return quotaOf(account, max(replicas, 1))
}

func quotaOf(account *jetstream.AccountInfo, replicas int) quota {
	// An account may have separate limits, called tiers, for each number of replicas.
	// A tier's limits count one copy of a stream. Other limits count all its copies.
	usage := account.Tier
	copies := int64(replicas)
	if tier, tiered := account.Tiers["R"+strconv.Itoa(replicas)]; tiered {
		usage = tier
		copies = 1
	}

	q := quota{free: math.MaxInt64, perStream: math.MaxInt64}
	if limit := usage.Limits.MaxStore; limit > 0 {
		taken := int64(max(usage.ReservedStore, usage.Store))
		q.free = (limit - taken) / copies
		q.headroom = min(limit/copies/4, maxHeadroom)
	}
	if limit := usage.Limits.StoreMaxStreamBytes; limit > 0 {
		q.perStream = limit
	}
	return q
}

// largestSize returns the size of the largest new stream that keeps working when full.
func (q quota) largestSize() int64 { return max(0, min(q.free-q.headroom, q.perStream)) }

// defaultSize returns the size for a new stream if the operator chose none. It leaves
// half of the free space to other streams.
func (q quota) defaultSize() int64 {
	size := min(DefaultRetention, q.free/2, q.largestSize())
	return max(size, transport.MinStreamSize)
}

// missingHeadroom returns by how much the existing streams must shrink to leave the
// headroom free.
func (q quota) missingHeadroom() int64 {
	if q.free < 0 {
		return 0 // The operator has lowered the quota, and must decide which stream shrinks.
	}
	return max(0, q.headroom-q.free)
}
