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

// parseURL's errors never repeat the URL, which may hold a password.
func parseURL(c Config) (*redis.Options, layout, error) {
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.Fragment != "" {
		return nil, layout{}, errors.New("the Redis URL cannot be read: write it as redis://[USER:PASSWORD@]HOST:PORT[/DB], and percent-encode any / ? # or @ in a password")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, layout{}, errors.New("the Redis URL's options cannot be read: write them as ?name=value&name=value, and percent-encode any % or ;")
	}
	l := layout{prefix: query.Get("prefix")}
	l.books = l.prefix + "ssdbjet:" + c.Feed + ":"
	query.Del("prefix")
	for name, option := range map[string]*bool{"typed": &l.typed, "round_scores": &l.roundScores} {
		if *option, err = strconv.ParseBool(query.Get(name)); err != nil && query.Has(name) {
			return nil, layout{}, fmt.Errorf("in the Redis URL, write %s=true or %s=false", name, name)
		}
		query.Del(name)
	}
	u.RawQuery = query.Encode()
	options, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, layout{}, errors.New("the Redis URL has a database that is no number, or an unknown option: use /DB, and prefix, typed, round_scores or go-redis's options")
	}
	// The sink retries, once it has read the checkpoint again.
	options.MaxRetries = -1
	options.DialerRetries = 1
	options.ReadTimeout = cmp.Or(options.ReadTimeout, time.Minute)
	options.Protocol = 2
	options.ContextTimeoutEnabled = true
	return options, l, nil
}
