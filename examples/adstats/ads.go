package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A user has a sorted set of each kind, KIND:USER, whose members are CAMPAIGN/ID
// and whose scores are Unix milliseconds. The hash ad:ID has the details.
const (
	impressions = "impressions"
	clicks      = "clicks"
	users       = 20
)

var campaigns = []string{"bikes", "coffee", "shoes"}

// ads is the ad system.
type ads struct {
	client *redis.Client
	random *rand.Rand
	shown  int
}

func set(kind string, user int) string { return kind + ":" + strconv.Itoa(user) }

// serve shows an ad every three seconds of an hour. Some are clicked.
func (a *ads) serve(ctx context.Context, hour time.Time) error {
	_, err := a.client.Pipelined(ctx, func(p redis.Pipeliner) error {
		for at := hour; at.Sub(hour) < time.Hour; at = at.Add(3 * time.Second) {
			a.shown++
			user := a.random.IntN(users)
			campaign := a.random.IntN(len(campaigns))
			ad := redis.Z{Member: fmt.Sprintf("%s/%d", campaigns[campaign], a.shown), Score: float64(at.UnixMilli())}
			p.HSet(ctx, fmt.Sprint("ad:", a.shown), "user", user, "campaign", campaigns[campaign], "slot", a.random.IntN(4))
			p.ZAddNX(ctx, set(impressions, user), ad)
			if a.random.IntN(100) < 3*(campaign+1) {
				p.ZAddNX(ctx, set(clicks, user), ad)
				p.ZAddNX(ctx, set(clicks, user), ad) // a double click counts once
			}
		}
		return nil
	})
	return err
}

// seen counts a user's impressions or clicks in a window of time.
func (a *ads) seen(ctx context.Context, kind string, user int, from, to time.Time) (int64, error) {
	return a.client.ZCount(ctx, set(kind, user), fmt.Sprint(from.UnixMilli()), fmt.Sprint("(", to.UnixMilli())).Result()
}

// forget removes the impressions and clicks before a time.
func (a *ads) forget(ctx context.Context, before time.Time) error {
	_, err := a.client.Pipelined(ctx, func(p redis.Pipeliner) error {
		for user := range users {
			for _, kind := range []string{impressions, clicks} {
				p.ZRemRangeByScore(ctx, set(kind, user), "-inf", fmt.Sprint("(", before.UnixMilli()))
			}
		}
		return nil
	})
	return err
}

// recount works the campaigns' counts out the slow way, from every user's sets.
func (a *ads) recount(ctx context.Context) (map[string]counts, error) {
	all := map[string]counts{}
	for user := range users {
		for kind, one := range map[string]counts{impressions: {Impressions: 1}, clicks: {Clicks: 1}} {
			members, err := a.client.ZRange(ctx, set(kind, user), 0, -1).Result()
			if err != nil {
				return nil, err
			}
			for _, member := range members {
				campaign, _, _ := strings.Cut(member, "/")
				all[campaign] = counts{all[campaign].Impressions + one.Impressions, all[campaign].Clicks + one.Clicks}
			}
		}
	}
	return all, nil
}
