package redissink

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// defaultReadTimeout allows for a script that stores a very large batch.
const defaultReadTimeout = time.Minute

// parseURL splits Config.URL into the options of the Redis client and the layout of the
// feed's keys. Its errors never repeat the URL, which may hold a password.
func parseURL(text, feed string) (*redis.Options, layout, error) {
	parsed, err := url.Parse(text)
	if err != nil || !isRedisURL(parsed) {
		return nil, layout{}, errors.New("the Redis URL cannot be read: " +
			"write it as redis://[USER:PASSWORD@]HOST:PORT[/DB], and percent-encode any / ? # or @ in a password")
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return nil, layout{}, errors.New("the Redis URL's options cannot be read: " +
			"write them as ?name=value&name=value, and percent-encode any % or ;")
	}

	keyLayout, err := takeLayoutOptions(query, feed)
	if err != nil {
		return nil, layout{}, err
	}
	parsed.RawQuery = query.Encode()
	options, err := redis.ParseURL(parsed.String())
	if err != nil {
		return nil, layout{}, errors.New("the Redis URL has a database that is no number, or an unknown option: " +
			"use /DB, and prefix, typed, round_scores or go-redis's options")
	}

	// The client must not retry. The sink does, after it has read the checkpoint again.
	options.MaxRetries = -1
	options.DialerRetries = 1
	options.ReadTimeout = cmp.Or(options.ReadTimeout, defaultReadTimeout)
	options.Protocol = 2
	options.ContextTimeoutEnabled = true
	return options, keyLayout, nil
}

func isRedisURL(parsed *url.URL) bool {
	knownScheme := parsed.Scheme == "redis" || parsed.Scheme == "rediss"
	// A fragment most likely comes from a # in a password.
	return knownScheme && parsed.Hostname() != "" && parsed.Fragment == ""
}

// takeLayoutOptions reads the Target's own options, and removes them from query, because
// go-redis refuses options that it does not know.
func takeLayoutOptions(query url.Values, feed string) (layout, error) {
	l := layout{prefix: query.Get("prefix")}
	l.metadataPrefix = l.prefix + "ssdbjet:" + feed + ":"
	query.Del("prefix")

	for name, option := range map[string]*bool{"typed": &l.typed, "round_scores": &l.roundScores} {
		if !query.Has(name) {
			continue
		}
		value, err := strconv.ParseBool(query.Get(name))
		if err != nil {
			return layout{}, fmt.Errorf("in the Redis URL, write %s=true or %s=false", name, name)
		}
		*option = value
		query.Del(name)
	}
	return l, nil
}
