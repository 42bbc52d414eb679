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

// This file plays the application: an ad server that writes to ssdbjet through
// an ordinary Redis client, and knows nothing of the feed.
//
// Each user has two sorted sets, impressions:USER and clicks:USER. A member is
// CAMPAIGN/ID, and its score is the time in Unix milliseconds. The hash ad:ID
// has the details of one impression.

// The kinds of event. Each is the first part of a sorted set's name.
const (
	impressions = "impressions"
	clicks      = "clicks"
)

const (
	userCount  = 20
	slotCount  = 4 // A page has this many places for an ad.
	adInterval = 3 * time.Second
)

var (
	eventKinds = []string{impressions, clicks}
	campaigns  = []string{"bikes", "coffee", "shoes"}
)

// adServer shows ads to simulated users, and records what they see and click.
type adServer struct {
	client *redis.Client
	random *rand.Rand
	lastID int
}

// setName returns the name of the sorted set that has a user's events of one kind.
func setName(kind string, user int) string { return kind + ":" + strconv.Itoa(user) }

// simulateHour records the ads of the hour that begins at start.
func (a *adServer) simulateHour(ctx context.Context, start time.Time) error {
	end := start.Add(time.Hour)
	_, err := a.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for at := start; at.Before(end); at = at.Add(adInterval) {
			a.showAd(ctx, pipe, at)
		}
		return nil
	})
	return err
}

// showAd shows a random campaign's ad to a random user, who may click it.
func (a *adServer) showAd(ctx context.Context, pipe redis.Pipeliner, at time.Time) {
	a.lastID++
	user := a.random.IntN(userCount)
	campaignIndex := a.random.IntN(len(campaigns))
	campaign := campaigns[campaignIndex]
	slot := a.random.IntN(slotCount)

	event := redis.Z{
		Member: fmt.Sprintf("%s/%d", campaign, a.lastID),
		Score:  float64(at.UnixMilli()),
	}
	pipe.HSet(ctx, fmt.Sprint("ad:", a.lastID), "user", user, "campaign", campaign, "slot", slot)
	pipe.ZAddNX(ctx, setName(impressions, user), event)

	// The three campaigns are clicked 3, 6 and 9 times in a hundred.
	clickPercent := 3 * (campaignIndex + 1)
	if a.random.IntN(100) < clickPercent {
		// The user clicks twice. With NX the second click changes nothing, so it
		// does not reach the feed and is not counted.
		pipe.ZAddNX(ctx, setName(clicks, user), event)
		pipe.ZAddNX(ctx, setName(clicks, user), event)
	}
}

// countEvents counts a user's impressions or clicks from one time up to, but not
// including, another.
func (a *adServer) countEvents(ctx context.Context, kind string, user int, from, to time.Time) (int64, error) {
	return a.client.ZCount(ctx, setName(kind, user), inclusiveBound(from), exclusiveBound(to)).Result()
}

// removeEventsBefore removes every user's impressions and clicks that are older
// than cutoff.
func (a *adServer) removeEventsBefore(ctx context.Context, cutoff time.Time) error {
	_, err := a.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for user := range userCount {
			for _, kind := range eventKinds {
				pipe.ZRemRangeByScore(ctx, setName(kind, user), "-inf", exclusiveBound(cutoff))
			}
		}
		return nil
	})
	return err
}

// inclusiveBound and exclusiveBound write a time as one end of a range of scores.
func inclusiveBound(t time.Time) string { return fmt.Sprint(t.UnixMilli()) }
func exclusiveBound(t time.Time) string { return "(" + inclusiveBound(t) }

// countByScanning counts each campaign's events the slow way, by reading every
// user's sorted sets. The example checks the consumer's counts against the result.
func (a *adServer) countByScanning(ctx context.Context) (campaignCounts, error) {
	totals := campaignCounts{}
	for user := range userCount {
		for _, kind := range eventKinds {
			members, err := a.client.ZRange(ctx, setName(kind, user), 0, -1).Result()
			if err != nil {
				return nil, err
			}
			for _, member := range members {
				campaign, _, _ := strings.Cut(member, "/")
				totals.add(campaign, kind, 1)
			}
		}
	}
	return totals, nil
}
