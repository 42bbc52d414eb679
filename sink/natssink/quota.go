package natssink

import (
	"context"
	"math"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// minSize is the smallest size that the Target chooses for a stream or a bucket.
const minSize = 1 << 20

// quota is what an account's limits leave for one copy of a stream on disk.
type quota struct {
	// free is neither used nor reserved.
	free int64
	// headroom is the part of free that must stay so. NATS counts a new message
	// against the quota before the stream drops an old one, so a stream that can
	// fill the quota stops instead of dropping.
	headroom int64
	// perStream is the largest size that one stream may have.
	perStream int64
}

// quotaIfKnown asks for the account's quota. A user may lack the right to, so
// without an answer it returns no limit, and NATS itself refuses what is too large.
func (t *Target) quotaIfKnown(ctx context.Context, replicas int) quota {
	ctx, cancel := context.WithTimeout(ctx, briefPatience)
	defer cancel()
	account, err := t.conn.JS.AccountInfo(ctx)
	if err != nil {
		t.log.Debug("the account's quota is unknown", "error", t.explain(err))
		account = &jetstream.AccountInfo{}
	}
	return quotaOf(account, max(replicas, 1))
}

func quotaOf(account *jetstream.AccountInfo, replicas int) quota {
	// The limits of a tier are for one copy, and other limits for all copies together.
	tier := account.Tier
	copies := int64(replicas)
	if own, tiered := account.Tiers["R"+strconv.Itoa(replicas)]; tiered {
		tier = own
		copies = 1
	}
	q := quota{free: math.MaxInt64, perStream: math.MaxInt64}
	if limit := tier.Limits.MaxStore; limit > 0 {
		q.free = (limit - int64(max(tier.ReservedStore, tier.Store))) / copies
		q.headroom = min(limit/copies/4, 8<<20)
	}
	if limit := tier.Limits.StoreMaxStreamBytes; limit > 0 {
		q.perStream = limit
	}
	return q
}

// largestSize is the largest new stream that keeps working once it is full.
func (q quota) largestSize() int64 { return max(0, min(q.free-q.headroom, q.perStream)) }

// defaultSize leaves half of what is free to other streams.
func (q quota) defaultSize() int64 {
	return max(minSize, min(DefaultRetention, q.free/2, q.largestSize()))
}

// excess is how much of the headroom the existing streams have taken.
func (q quota) excess() int64 {
	if q.free < 0 {
		return 0 // the quota was lowered, and what gives way is for the operator to say
	}
	return max(0, q.headroom-q.free)
}

// createFitting calls create with a size, and halves that for as long as the
// server has no room for it. A client cannot ask for the server's own limit.
func createFitting(size int64, create func(size int64) error) error {
	for {
		err := create(size)
		size /= 2
		if !transport.IsQuotaError(err) || size < minSize {
			return err
		}
	}
}
